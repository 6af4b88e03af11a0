"""riceleaf beside general model servers, on the same weights and cores. Needs wrk."""

import argparse
import sys
import tempfile
from collections import defaultdict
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


def measure(
    contender: Contender, model: str, onnx: Path, photos: list[list[Path]], seconds: int
) -> tuple[list[float], dict[str, float]]:
    """A value for each of COLUMNS, and the probabilities that it gave the first photo."""
    command = [sys.executable, "-m", "benchmarks.peers", contender.server, contender.runtime]
    command += [model, str(onnx), str(contender.workers)]
    path, form = "/predict", contender.server in ("fastapi", "litserve")
    ready = "/health" if form else "/health/ready" if contender.server == "riceleaf" else "/"
    if contender.server == "riceleaf":
        command = [*RICELEAF, "serve", f"--device={contender.runtime}", f"--models={model}"]
    data = photos[0][0].read_bytes()
    with started(command, ready) as server:

        def settle() -> dict[str, float]:
            """Queues behind whatever a load left unanswered, so that it is gone afterwards."""
            for _ in range(3):
                sent = server.client.post(
                    path, files={"file": data} if form else None, content=None if form else data
                )
            probabilities: dict[str, float] = sent.raise_for_status().json()["probabilities"]
            return probabilities

        answer = settle()
        load(server, path, photos[0], CLIENTS, 1, form)
        values = []
        for files, longer in zip(photos, (1, 2), strict=True):
            settle()
            lone = load(server, path, files, 1, max(1, seconds * longer // 3), form)
            busy = load(server, path, files, CLIENTS, seconds * longer, form)
            if any(run.refused or run.socket_errors for run in (lone, busy)):
                raise RuntimeError(f"{contender.label} failed requests: {lone}, {busy}")
            values += [busy.per_second, busy.p99_ms, lone.p50_ms]
    return values, answer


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
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3, help="of load; twice that at 12 MP")
    parser.add_argument("--plot", type=Path, help="a PNG file for the chart")
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args(argv)
    contenders = ON_GPU if arguments.device == "cuda" else ON_CPU
    results: dict[str, Medians] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        photos = [
            write_jpegs(arguments.photos, folder / label, size, 64 if size == SMALL else 16)
            for label, size in SIZES.items()
        ]
        for model in arguments.models:
            onnx = folder / f"{model}.onnx"
            if contenders is ON_CPU:
                export_onnx(model, onnx)
            rounds, answers = defaultdict(list), []
            for turn in range(arguments.rounds):
                for contender in contenders[:: -1 if turn % 2 else 1]:
                    values, answer = measure(contender, model, onnx, photos, arguments.seconds)
                    print(model, contender.label, *(f"{v:.1f}" for v in values), file=sys.stderr)
                    rounds[contender].append(values)
                    answers.append(answer)
            if any(abs(each[k] - answers[0][k]) > 0.1 for each in answers for k in each):
                raise RuntimeError(f"The servers' answers differ: {answers}")
            results[model] = {
                each: [median(column) for column in zip(*rounds[each], strict=True)]
                for each in contenders
            }
            print_results(model, results[model])
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
