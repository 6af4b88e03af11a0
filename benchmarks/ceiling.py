"""The most requests a second that HTTP, logs and metrics allow. Needs wrk.

The engine is a stand-in that answers at once, and the photo is tiny.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks.harness import load, print_markdown, started, write_jpegs
from riceleaf import cli
from riceleaf.models.bundle import Bundle
from riceleaf.models.cores import usable_cores
from riceleaf.models.photo.decoding import Pixels
from riceleaf.models.scores import Scores


class StandIn:
    """It batches as a GPU does, and its results are as large as rice-vit's."""

    name, device, precision = "stand-in", "cuda", "fp32"
    lanes, batch_sizes = 1, (1, 32)

    def __init__(self, bundle: Bundle, _: object) -> None:
        self.bundle = bundle
        self._logits = np.array(bundle.card.reference_logits, np.float32)

    def take(self, waiting: int) -> int:
        return min(waiting, self.batch_sizes[-1])

    def run(self, photos: Sequence[Pixels], alone: bool) -> list[Scores]:
        return [
            Scores(self._logits, np.zeros(384, np.float32), np.zeros((8, 16, 16), np.float32))
            for _ in photos
        ]


def measure(workers: int, photos: list[Path], seconds: int) -> list[object]:
    command = [sys.executable, "-m", "benchmarks.ceiling", "serve", "--models=rice-vit"]
    with started([*command, f"--workers={workers}"]) as server:
        clients = 16 * min(workers, 8)
        load(server, "/predict", photos, clients, 1, form=False)
        host = psutil.Process(server.pid)
        processes = [host, *host.children()]
        before = np.array([sum(each.cpu_times()[:2]) for each in processes])
        result = load(server, "/predict", photos, clients, seconds, form=False)
        used = np.array([sum(each.cpu_times()[:2]) for each in processes]) - before
    if result.refused or result.socket_errors:
        raise RuntimeError(f"Requests failed: {result}")
    own, *others = 1000 * used / (result.per_second * seconds)
    return [workers, result.per_second, result.p99_ms, f"{own:.2f}", f"{sum(others):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, usable_cores() - 2])
    parser.add_argument("--seconds", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        photos = write_jpegs(None, Path(folder) / "photos", (32, 24), 4)
        counts = sorted({count for count in arguments.workers if count > 0})
        rows = [measure(count, photos, arguments.seconds) for count in counts]
    print_markdown(["workers", "requests/s", "p99 ms", "CPU ms: host", "CPU ms: workers"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        with mock.patch("riceleaf.service.inference.catalog.open_engine", StandIn):
            sys.exit(cli.main())
    main()
