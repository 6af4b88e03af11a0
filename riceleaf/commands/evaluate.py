import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from models.bundle import SHIPPED, Bundle
from models.errors import RiceleafError
from models.labels import NO_CLASS_LABELS
from riceleaf.choosing import engine_choice
from riceleaf.tables import print_table
from service.engines import open_engine
from service.survey import Surveyed, survey
from training.dataset import Sample, read_dataset
from training.evaluation import Evaluation, Outcome

_BREAKDOWN = ("photos", "scenes", "accuracy", "answered", "diagnosed_right")


def run(arguments: Namespace) -> int:
    folder = Path(arguments.bundle)
    shipped = not folder.exists() and (SHIPPED / folder).is_dir()
    bundle = Bundle(SHIPPED / folder if shipped else folder)
    samples = _samples(arguments.data, arguments.split)
    if unknown := {s.label for s in samples}.difference(bundle.card.classes, NO_CLASS_LABELS):
        raise RiceleafError(
            f"The model has no class {min(unknown)!r}. Label those photos other_problem, "
            f"not_rice or one of: {', '.join(bundle.card.classes)}."
        )
    engine = open_engine(bundle, engine_choice(arguments))
    outcomes = []

    def record(surveyed: Surveyed) -> None:
        if isinstance(surveyed.outcome, RiceleafError):
            raise RiceleafError(f"{surveyed.path}: {surveyed.outcome}")
        outcomes.append(Outcome.of(surveyed.outcome.decision))
        progress.update()

    with tqdm(total=len(samples), unit="photo", leave=False, disable=None) as progress:
        survey((sample.path for sample in samples), engine, record)
    report = Evaluation(samples, outcomes).report()
    if arguments.format == "json":
        print(json.dumps({"model": bundle.card.name, "version": bundle.card.version, **report}))
        return 0
    overall = report.pop("overall")["all"]
    print_table(["figure", "value (95% interval)"], [[k, _cell(v)] for k, v in overall.items()])
    for heading, rows in report.items():
        if rows:
            print()
            cells = [[name, *(_cell(row.get(k)) for k in _BREAKDOWN)] for name, row in rows.items()]
            print_table([heading.removeprefix("by_"), *_BREAKDOWN], cells)
    return 0


def _samples(data: Path, split: str | None) -> list[Sample]:
    samples = read_dataset(data)
    split = split or ("test" if any(sample.split for sample in samples) else "all")
    if chosen := [sample for sample in samples if split in ("all", sample.split)]:
        return chosen
    raise RiceleafError(f"{data} has no {split} split. Choose another with --split.")


def _cell(figure: Any) -> object:
    return (
        "{value:.3f} ({low:.2f}-{high:.2f})".format(**figure)
        if isinstance(figure, dict)
        else figure
    )
