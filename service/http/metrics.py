"""Prometheus metrics. No label holds a client's text."""

import os
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, values
from prometheus_client.multiprocess import MultiProcessCollector

from riceleaf.models.decision.rule import Status
from riceleaf.models.errors import RiceleafError
from riceleaf.service.http.gauges import Gauges
from riceleaf.service.inference.catalog import Served
from riceleaf.service.inference.engines.base import Engine
from riceleaf.service.inference.pipeline import Prediction
from riceleaf.service.tally import Tally

# Ten steps a decade from 0.1 ms to 80 s, so a median reads as well at 1 ms as at 1 s.
SECONDS = [
    round(step * 10**power, 6)
    for power in range(-4, 2)
    for step in (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
]
NO_CLASS = "none"

disable_created_metrics()  # type: ignore[no-untyped-call]


def count_across_processes(folder: str) -> None:
    """This process, and those that it starts, keep their counts in files that any can add up."""
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
    values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self, catalog: Served[Any], tally: Tally) -> None:
        self._catalog = catalog
        self.registry = CollectorRegistry()
        self.registry.register(Gauges(catalog, tally, on_scrape=self._start_at_zero))
        registry = self.registry if tally.rows == 1 else None
        if not registry:
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
        self.request_seconds = Histogram(
            "riceleaf_request_duration_seconds",
            "Time from a request's headers to its response.",
            ["route", "status"],
            buckets=SECONDS,
            registry=registry,
        )
        self._stage_seconds = Histogram(
            "riceleaf_stage_duration_seconds",
            "Time that each photo spent in decode, queue and inference.",
            ["model", "stage"],
            buckets=SECONDS,
            registry=registry,
        )
        self._batch_size = Histogram(
            "riceleaf_batch_size",
            "Photos in each engine run.",
            ["model"],
            buckets=(1, 2, 4, 8, 16, 32),
            registry=registry,
        )
        self._answers = Counter(
            "riceleaf_answers",
            "Answers given, one for each photo.",
            ["model", "class", "status"],
            registry=registry,
        )
        self.errors = Counter(
            "riceleaf_errors", "Failed requests and photos.", ["code"], registry=registry
        )

    def _start_at_zero(self) -> None:
        """A counter that starts at zero lets rate() see its first event."""
        for kind in RiceleafError.__subclasses__():
            self.errors.labels(kind.code)
        for name, engine in self._catalog.engines.items():
            for status in get_args(Status):
                for label in engine.bundle.card.classes if status == "diagnosed" else [NO_CLASS]:
                    self._answers.labels(name, label, status)

    def count_batch(self, engine: Engine, size: int) -> None:
        self._batch_size.labels(engine.bundle.card.name).observe(size)

    def count_answer(self, prediction: Prediction) -> None:
        name, decision = prediction.card.name, prediction.decision
        self._answers.labels(name, decision.disease_class or NO_CLASS, decision.status).inc()
        for stage, seconds in prediction.seconds.items():
            self._stage_seconds.labels(name, stage).observe(seconds)
