"""Accuracy through HTTP on a manifest, or its test split, and whether speed changes any answer."""

import argparse
import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.harness import LARGE, RICELEAF, encoded, enlarged, print_markdown, started
from riceleaf.models.bundle import Bundle
from riceleaf.models.decision.labels import NO_CLASS_LABELS
from riceleaf.models.decision.rule import Decision
from riceleaf.models.photo.decoding import Photo, Pixels
from riceleaf.models.shelf import SHIPPED, folders_by_name
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.engines import open_engine
from riceleaf.service.inference.engines.base import Engine
from riceleaf.training.data.dataset import Sample, chosen_split, read_dataset
from riceleaf.training.evaluate.figures import Evaluation, Outcome, figure_text

# At half scale, this is about the smallest that `Photo` decodes a JPEG to.
SIZES = {"1.7MP": (1504, 1128), "12MP": LARGE}


def over_http(root: Path, names: Iterable[str], samples: list[Sample]) -> dict[str, list[Outcome]]:
    def ask(name: str, sample: Sample) -> Outcome:
        sent = server.client.post(f"/predict?model={name}", content=sample.path.read_bytes())
        answer = sent.raise_for_status().json()
        return Outcome.of_answer(answer)

    with started([*RICELEAF, "serve", f"--models={root}"]) as server, ThreadPoolExecutor(8) as pool:
        return {name: list(pool.map(ask, [name] * len(samples), samples)) for name in names}


def print_report(name: str, evaluation: Evaluation) -> None:
    report = evaluation.report()
    print_markdown(
        [name, "all"], [[k, figure_text(v)] for k, v in report.pop("overall")["all"].items()]
    )
    columns = ("photos", "scenes", "accuracy", "answered", "diagnosed_right")
    for rows in report.values():
        cells = [
            [key, *(figure_text(row.get(c, "-")) for c in columns)] for key, row in rows.items()
        ]
        print_markdown([name, *columns], cells)


def decide(engine: Engine, photos: list[Pixels]) -> list[Decision]:
    with ThreadPoolExecutor(engine.lanes) as lanes:
        scores = lanes.map(lambda each: engine.run([each], alone=False)[0], photos)
        return list(map(engine.bundle.rule.decide, scores))


def agreement(
    samples: list[Sample], fast: Iterable[Outcome], reference: Iterable[Outcome]
) -> list[str]:
    """Their share of equal top classes, and the points of macro recall that `fast` gains."""
    pair = [list(fast), list(reference)]
    same = np.mean([a.likeliest == b.likeliest for a, b in zip(*pair, strict=True)])
    recalls = [Evaluation(samples, each).figures()["macro_recall"] or 0 for each in pair]
    return [f"{same:.2%}", f"{100 * (recalls[0] - recalls[1]):+.2f}"]


def both_decodings(samples: list[Sample], size: tuple[int, int]) -> list[list[Pixels]]:
    """Each photo as a JPEG of `size`, decoded at a fraction as served, and decoded in full."""

    def decode(index: int) -> tuple[Pixels, Pixels]:
        data = encoded(enlarged(Image.open(samples[index].path), size, index))
        full = Image.open(io.BytesIO(data)).resize((224, 224), Image.Resampling.BICUBIC)
        return Photo(data, 224).pixels(), np.asarray(full)

    with ThreadPoolExecutor(4) as pool:
        return [list(each) for each in zip(*pool.map(decode, range(len(samples))), strict=True)]


def plot(curves: dict[Bundle, list[Decision]], samples: list[Sample], path: Path) -> None:
    figure = Figure((6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    labels = np.array([sample.label for sample in samples])
    has_class = ~np.isin(labels, NO_CLASS_LABELS)
    for bundle, decisions in curves.items():
        certainty = np.array([each.certainty for each in decisions])
        order = np.argsort(-certainty)[: (certainty > 0).sum()]
        wrong = (np.array([each.likeliest for each in decisions]) != labels)[order]
        risk = 100 * wrong.cumsum() / np.arange(1, len(order) + 1)
        coverage = 100 * has_class[order].cumsum() / has_class.sum()
        (line,) = axes.plot(coverage, risk, label=bundle.card.name)
        served = (certainty >= bundle.card.calibration.diagnose_threshold).sum() - 1
        axes.plot(coverage[served], risk[served], "o", color=line.get_color())
    axes.set(xlabel="photos answered, %", ylabel="diagnoses that are wrong, %", xlim=(0, 100))
    axes.set_title("Risk against coverage. A dot marks the shipped threshold.", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--models", type=Path, default=SHIPPED)
    parser.add_argument("--plot", type=Path, help="where to write the risk-coverage plot")
    parser.add_argument(
        "--parity",
        nargs="+",
        choices=["own", *SIZES],
        help="compare with fp32 from a full decode, at these sizes of photo",
    )
    arguments = parser.parse_args()
    samples = chosen_split(read_dataset(arguments.manifest), None)
    bundles = {name: Bundle(at) for name, at in folders_by_name([arguments.models]).items()}
    served = over_http(arguments.models, bundles, samples)
    for name, outcomes in served.items():
        print_report(name, Evaluation(samples, outcomes))
    photos = [Photo.from_file(sample.path, 224).pixels() for sample in samples]
    engines = {name: open_engine(bundle, EngineChoice()) for name, bundle in bundles.items()}
    if arguments.plot:
        plot({e.bundle: decide(e, photos) for e in engines.values()}, samples, arguments.plot)
    if not arguments.parity:
        return
    exact = {name: open_engine(b, EngineChoice(precision="fp32")) for name, b in bundles.items()}
    rows = []
    for size in arguments.parity:
        scaled, full = both_decodings(samples, SIZES[size]) if size in SIZES else (photos, photos)
        for name, engine in engines.items():
            fast = map(Outcome.of, decide(engine, scaled)) if size in SIZES else served[name]
            figures = agreement(samples, fast, map(Outcome.of, decide(exact[name], full)))
            rows.append([f"{name} in {engine.precision}", size, str(len(samples)), *figures])
    print_markdown(["model", "size", "photos", "same top class", "macro recall, points"], rows)


if __name__ == "__main__":
    main()
