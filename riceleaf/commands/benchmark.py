import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from riceleaf.models.bundle import Bundle
from riceleaf.models.photo.decoding import Photo
from riceleaf.models.scores import reference_pixels
from riceleaf.models.shelf import folders_by_name
from riceleaf.models.tables import print_table
from riceleaf.models.timing import median_seconds, seconds_of
from riceleaf.service.inference.engines import open_engine
from riceleaf.service.inference.engines.base import Runs, timed_run
from riceleaf.service.settings import ModelSettings

COLUMNS = ("model", "engine", "device", "precision", "parameters", "cold_ms", "warm_ms")
WARM_UP_RUNS = 5
LONGEST_WARM_SECONDS = 5


def run(arguments: Namespace) -> int:
    with tempfile.TemporaryDirectory() as folder:
        photo = arguments.photo or Path(folder) / "leaf.jpg"
        if not arguments.photo:
            Image.fromarray(reference_pixels(640)[:480]).save(photo)
        rows = list(_rows(arguments, photo))
    if arguments.format == "json":
        print(json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in rows]))
    else:
        print_table(COLUMNS, rows)
    return 0


def _rows(arguments: Namespace, photo: Path) -> Iterator[list[object]]:
    if arguments.baselines:
        from riceleaf.training.papers.baselines import SIDE, TIMED, Eager

    settings = ModelSettings.given(vars(arguments))
    choice = settings.engine_choice
    flags = [f"--{name}={value}" for name, value in vars(choice).items()]
    for name, folder in folders_by_name(settings.models).items():
        bundle = Bundle(folder)
        engine = open_engine(bundle, choice)
        warm = _warm_ms(engine, photo, bundle.card.side, arguments.runs)
        cold = _cold_ms("riceleaf", "predict", photo.resolve(), "--models", bundle.folder, *flags)
        yield [
            name,
            engine.name,
            engine.device,
            engine.precision,
            bundle.card.parameters,
            cold,
            warm,
        ]
    for name in TIMED if arguments.baselines else ():
        eager = Eager(name, engine.device)
        warm = _warm_ms(eager, photo, SIDE, arguments.runs)
        cold = _cold_ms("riceleaf.training.papers.baselines", name, photo, engine.device)
        yield [name, "torch eager", engine.device, "fp32", eager.parameters, cold, warm]


def _cold_ms(*module: str | Path) -> int:
    """A new process, from its start to its exit."""
    command = [sys.executable, "-m", *module]
    return round(
        1000 * seconds_of(lambda: subprocess.check_call(command, stdout=subprocess.DEVNULL))
    )


def _warm_ms(engine: Runs[object], photo: Path, side: int, runs: int) -> float:
    """The median. Decoding before each run leaves the caches as a server's are."""

    def measure() -> float:
        return timed_run(engine, [Photo.from_file(photo, side).pixels()], alone=True)[1]

    return round(1000 * median_seconds(measure, runs, WARM_UP_RUNS, LONGEST_WARM_SECONDS), 2)
