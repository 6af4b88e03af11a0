"""The metrics that are read at each scrape, for all the service's processes together."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from riceleaf.service.inference.catalog import Served
from riceleaf.service.tally import Tally


class Gauges(Collector):
    def __init__(self, catalog: Served[Any], tally: Tally, on_scrape: Callable[[], None]) -> None:
        self._catalog, self._tally, self._on_scrape = catalog, tally, on_scrape

    def collect(self) -> Iterator[Metric]:
        self._on_scrape()
        info = GaugeMetricFamily(
            "riceleaf_model_info",
            "The models being served.",
            labels=["model", "version", "device", "precision"],
        )
        for name, engine in self._catalog.engines.items():
            info.add_metric([name, engine.bundle.card.version, engine.device, engine.precision], 1)
        yield info
        refused, total = len(self._catalog.refused), self._tally.total
        for name, meaning, value in [
            ("refused_bundles", "Bundles on disk that failed to load.", refused),
            ("queue_depth", "Photos accepted and not yet answered.", total("photos")),
            ("queue_bytes", "Bytes of uploads held in memory.", total("size")),
        ]:
            yield GaugeMetricFamily(f"riceleaf_{name}", meaning, value)
        yield from self._of_processes()

    def _of_processes(self) -> Iterator[Metric]:
        families = _of_process(self._tally.host)
        workers = [_of_process(pid) for pid in self._tally.workers]
        for name, family in families.items():
            [sample] = family.samples
            value = sample.value
            if not name.endswith("start_time_seconds"):
                value += sum(each[name].samples[0].value for each in workers if name in each)
            if name.endswith("cpu_seconds") and workers:
                value += _seconds_of_ended_children(self._tally.host)
            # Summed in another order it could fall by a last digit, which reads as a restart.
            family.samples = [sample._replace(value=round(value, 3))]
            yield family


def _of_process(pid: int) -> dict[str, Metric]:
    collector = ProcessCollector("riceleaf", lambda: pid, registry=None)
    return {family.name: family for family in collector.collect()}


def _seconds_of_ended_children(pid: int) -> float:
    """Without them, a worker's end would look like a restart of the counter."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return 0
