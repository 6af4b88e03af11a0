"""A survey's two steps: answering the photos that are new, and writing its files anew."""

from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import tee
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from riceleaf.models.bundle import Bundle
from riceleaf.models.errors import RiceleafError
from riceleaf.models.files import SURVEY_RECORD, photo_files, replaced_whole
from riceleaf.models.photo.heatmap import heat_layer
from riceleaf.models.tables import SPREADSHEET_TEXT
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.blocking import BlockingPipeline
from riceleaf.service.inference.pipeline import Prediction, likeliest_map
from riceleaf.service.survey.findings import Finding, Plots
from riceleaf.service.survey.labels import LABELS, Labels
from riceleaf.service.survey.places import taken
from riceleaf.service.survey.record import Record, picture_name
from riceleaf.service.survey.report import Report
from riceleaf.service.survey.tables import PhotoTables, write_plots
from riceleaf.service.survey.teaching import Lessons, doubt_of

REPORT = "index.html"


@dataclass(frozen=True)
class Summary:
    new: int
    counts: Counter[str]  # As in plots.csv.
    unused_labels: int
    unknown_labels: list[str]


def survey(folder: Path, out: Path, bundle: Bundle, choice: EngineChoice) -> Summary:
    _check_folders(folder, out)
    out.mkdir(parents=True, exist_ok=True)
    Labels(out, folder, bundle.card.outputs)  # A fault in it should not wait for the photos.
    with closing(Record(out)) as record:
        record.follow(folder, bundle.card.version)
        new = 0
        if record.count_due():
            with BlockingPipeline(bundle, choice) as pipeline:
                new = _answer_due(record, pipeline, folder, out)
        return _write_files(record, folder, out, bundle, new)


def _check_folders(folder: Path, out: Path) -> None:
    if not folder.is_dir():
        raise RiceleafError(f"{folder} is not a folder.")
    if not any(photo_files(folder)):
        raise RiceleafError(f"There are no photos in {folder}.")
    others = out.exists() and (not out.is_dir() or any(p.name != LABELS for p in out.iterdir()))
    if others and not (out / SURVEY_RECORD).exists():
        raise RiceleafError(f"{out} already exists, and holds no survey. Choose another folder.")


def _answer_due(record: Record, pipeline: BlockingPipeline, folder: Path, out: Path) -> int:
    entries, ahead = tee(record.due())
    finished = pipeline.in_order((folder / entry.photo for entry in ahead), preview=True)
    total, answered = record.count_due(), 0
    progress = tqdm(finished, total=total, unit="photo", leave=False, disable=None)
    for (_, outcome, _), entry in zip(progress, entries, strict=True):
        if isinstance(outcome, RiceleafError):
            record.note_error(entry.id, outcome)
        else:
            _save_pictures(outcome, out / picture_name(entry.id))
            record.note_answer(entry.id, outcome.scores, taken(folder / entry.photo))
            answered += 1
    return answered


def _save_pictures(prediction: Prediction, stem: Path) -> None:
    """The browser stretches the heat map over the photo, so it takes a pixel for each patch."""
    assert prediction.preview
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".jpg").write_bytes(prediction.preview)
    evidence = likeliest_map(prediction.scores, prediction.decision)
    heat_layer(evidence).save(stem.with_suffix(".png"))


def _write_files(record: Record, folder: Path, out: Path, bundle: Bundle, new: int) -> Summary:
    card = bundle.card
    labels = Labels(out, folder, card.outputs)
    unknown = sorted(labels.names.difference(card.outputs))
    plots, lessons = Plots([*card.outputs, *unknown]), Lessons()
    with ExitStack() as files:
        photos_csv, plots_csv = (
            files.enter_context(replaced_whole(out / name, SPREADSHEET_TEXT))
            for name in ("photos.csv", "plots.csv")
        )
        geojson, html = (
            files.enter_context(replaced_whole(out / name)) for name in ("photos.geojson", REPORT)
        )
        tables, report = PhotoTables(card, photos_csv, geojson), Report(html)
        for entry in record.entries():
            finding = Finding.of(entry, bundle.rule, labels)
            for writer in (tables, report, plots):
                writer.add(finding)
            if entry.scores and finding.decision:
                doubt = doubt_of(finding.decision)
                lessons.add(entry.id, doubt, entry.scores.features, bool(finding.label))
        tables.close()
        levels, order = plots.finished(), lessons.order()
        write_plots(plots_csv, levels, plots.classes)
        report.close(folder, card, plots.classes, levels, order, labels.manifest)
        labels.save()
    return Summary(new, levels[PurePosixPath()].counts, labels.unused, unknown)
