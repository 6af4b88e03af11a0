"""riceleaf beside general model servers, on the same weights and cores. Needs wrk."""

import argparse
import os
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.harness import (
    LARGE,
    MODELS,
    RICELEAF,
    SMALL,
    load,
    print_markdown,
    started,
    write_jpegs,
)
from benchmarks.peer_models import export_onnx
from riceleaf.models.cores import usable_cores

SIZES = {"640x480": SMALL, "12 MP": LARGE}
COLUMNS = [f"{size} {what}" for size in SIZES for what in ("images/s", "p99 ms", "lone p50 ms")]


class Contender(NamedTuple):
    kind: str  # riceleaf is compared with the best of each kind.
    label: str
    server: str
    runtime: str = "ours"
    workers: int = 1


CORES = usable_cores()
CLIENTS = 8 * CORES
ON_ONNX, WITH_OUR_PARTS = "best on ONNX Runtime", "best with our parts"
ON_CPU = [
    Contender("FastAPI", "FastAPI, eager torch", "fastapi", "torch"),
    Contender(ON_ONNX, "LitServe, ONNX Runtime, one worker", "litserve", "onnx"),
    Contender(ON_ONNX, "LitServe, ONNX Runtime, a worker a core", "litserve", "onnx", CORES),
    Contender(ON_ONNX, "Mosec, ONNX Runtime, one worker", "mosec", "onnx"),
    Contender(ON_ONNX, "Mosec, ONNX Runtime, a worker a core", "mosec", "onnx", CORES),
    Contender(WITH_OUR_PARTS, "LitServe, our engine and decoder", "litserve", "ours", CORES),
    Contender(WITH_OUR_PARTS, "Mosec, our engine and decoder", "mosec", "ours", CORES),
    Contender("", "riceleaf", "riceleaf", "cpu"),
]
ON_GPU = [
    Contender("best Mosec", "Mosec, torch, a worker a core", "mosec", "cuda", CORES),
    Contender("best Mosec", "Mosec, torch, decoders and two workers", "mosec-staged", "cuda", 2),
    Contender("", "riceleaf", "riceleaf", "cuda"),
]
Medians = dict[Contender, list[float]]


class Entrant:
    """A contender's server. It is frozen outside its turns, so that it takes no core."""

    def __init__(self, contender: Contender, model: str, onnx: Path, servers: ExitStack) -> None:
        self.contender = contender
        self._form = contender.server in ("fastapi", "litserve")
        command = [sys.executable, "-m", "benchmarks.peers", contender.server, contender.runtime]
        command += [model, str(onnx), str(contender.workers)]
        ready = "/health" if self._form else "/"
        if contender.server == "riceleaf":
            command = [*RICELEAF, "serve", f"--device={contender.runtime}", f"--models={model}"]
            ready = "/health/ready"
        self._server = servers.enter_context(started(command, ready))

    def warm_up(self, photos: list[Path]) -> dict[str, float]:
        """Returns the probabilities that it gives the first photo."""
        with self._turn():
            self._answer(photos[0])
            load(self._server, "/predict", photos, CLIENTS, 1, self._form)
            return self._answer(photos[0])

    def measure(self, photos: list[Path], seconds: int) -> list[float]:
        """Images a second, their p99, and a lone request's p50."""
        with self._turn():
            self._answer(photos[0], times=1)
            lone = load(self._server, "/predict", photos, 1, 1, self._form)
            busy = load(self._server, "/predict", photos, CLIENTS, seconds, self._form)
            self._answer(photos[0])
        if any(run.refused or run.socket_errors for run in (lone, busy)):
            raise RuntimeError(f"{self.contender.label} failed requests: {lone}, {busy}")
        return [busy.per_second, busy.p99_ms, lone.p50_ms]

    def _answer(self, photo: Path, times: int = 3) -> dict[str, float]:
        """Queues behind whatever a load left unanswered, so that it is gone afterwards."""
        data = photo.read_bytes()
        files, content = ({"file": data}, None) if self._form else (None, data)
        for _ in range(times):
            sent = self._server.client.post("/predict", files=files, content=content)
        return dict(sent.raise_for_status().json()["probabilities"])

    @contextmanager
    def _turn(self) -> Iterator[None]:
        os.killpg(self._server.pid, signal.SIGCONT)
        yield
        os.killpg(self._server.pid, signal.SIGSTOP)


def race(
    entrants: list[Entrant], photos: list[Path], rounds: int, seconds: int
) -> list[list[float]]:
    """Each one's medians. They take short turns, since a machine's own speed drifts."""
    turns = defaultdict(list)
    for number in range(rounds):
        for entrant in entrants[:: -1 if number % 2 else 1]:
            turns[entrant].append(values := entrant.measure(photos, seconds))
            print(entrant.contender.label, *(f"{v:.1f}" for v in values), file=sys.stderr)
    return [[median(column) for column in zip(*turns[each], strict=True)] for each in entrants]


def print_results(model: str, medians: Medians) -> None:
    rows: list[list[object]] = [[each.label, *values] for each, values in medians.items()]
    *others, riceleaf = medians
    ours = medians[riceleaf]
    for label in dict.fromkeys(each.kind for each in others):
        columns = zip(
            *(values for each, values in medians.items() if each.kind == label), strict=True
        )
        ratios = [
            f"**{mine / (max if 'images' in name else min)(theirs):.2f}**"
            for name, mine, theirs in zip(COLUMNS, ours, columns, strict=True)
        ]
        rows.append([f"**riceleaf ÷ {label}**", *ratios])
    print_markdown([model, *COLUMNS], rows)


def plot(results: dict[str, Medians], path: Path) -> None:
    figure = Figure((10, 2.7 * len(results)), layout="constrained")
    panels = iter(figure.subplots(len(results), len(SIZES), sharey=True, squeeze=False).flat)
    for model, medians in results.items():
        for size in SIZES:
            panel, column = next(panels), COLUMNS.index(f"{size} images/s")
            bars = panel.barh(
                [each.label for each in medians],
                [values[column] for values in medians.values()],
                color=["#9aa59c" if each.kind else "#1d6b33" for each in medians],
            )
            panel.bar_label(bars, fmt=" %.0f")
            panel.margins(x=0.15)
            panel.set_title(f"{model}, {size}: images/s", fontsize=10)
    figure.savefig(path, dpi=90)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of photos to make the JPEGs from")
    parser.add_argument("--rounds", type=int, default=3, help="at 12 MP; more at 640x480")
    parser.add_argument("--seconds", type=int, default=2, help="a turn; thrice that at 12 MP")
    parser.add_argument("--plot", type=Path, help="a PNG file for the chart")
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args(argv)
    contenders = ON_GPU if arguments.device == "cuda" else ON_CPU
    results: dict[str, Medians] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large = [
            write_jpegs(arguments.photos, folder / label, size, 64 if size == SMALL else 16)
            for label, size in SIZES.items()
        ]
        for model in arguments.models:
            onnx = folder / f"{model}.onnx"
            if contenders is ON_CPU:
                export_onnx(model, onnx)
            with ExitStack() as servers:
                entrants, answers = [], []
                for contender in contenders:
                    entrants.append(Entrant(contender, model, onnx, servers))
                    answers.append(entrants[-1].warm_up(small))
                if any(abs(each[k] - answers[0][k]) > 0.1 for each in answers for k in each):
                    raise RuntimeError(f"The servers' answers differ: {answers}")
                on_small = race(entrants, small, 2 * arguments.rounds - 1, arguments.seconds)
                on_large = race(entrants, large, arguments.rounds, 3 * arguments.seconds)
            results[model] = {c: on_small[n] + on_large[n] for n, c in enumerate(contenders)}
            print_results(model, results[model])
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
