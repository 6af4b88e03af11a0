"""The papers' tables in Markdown, each result beside the published figure."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from riceleaf.models.tables import markdown_table
from riceleaf.training.papers.experiments import SPLIT_METHODS, TABLES, Row
from riceleaf.training.papers.results import finished

NOT_RUN = "not run"
_HEADINGS = {"published": "published", "paper": "paper's split", "scene": "by scene"}


def tables(out: Path) -> str:
    lines = []
    for title, rows in TABLES.items():
        columns = [
            (test, source)
            for test, figure in rows[0].published.items()
            for source in _HEADINGS
            if figure or source != "published"
        ]
        header = ["", "epochs", "px", *(f"{test}: {_HEADINGS[source]}" for test, source in columns)]
        cells = [line for row in rows for line in _cells(row, columns, out)]
        lines += [f"### {title}", "", markdown_table(header, cells)]
    return "\n".join(lines)


def _cells(row: Row, columns: list[tuple[str, str]], out: Path) -> Iterator[list[str]]:
    """One line for each budget, and for each kind of start."""
    runs: dict[tuple[int, int, bool], dict[str, Any]] = {}
    for split in SPLIT_METHODS:
        for result in finished(out, row.experiment, split):
            random_start = row.experiment.paper == "ricedra" and not result["starting_weights"]
            key = (result["side"], result["epochs"], random_start)
            runs.setdefault(key, {})[split] = result["accuracy"]
    for (side, epochs, random_start), splits in sorted(runs.items()) or [((0, 0, False), {})]:
        cells = [
            row.title + ", from random weights" * random_start,
            str(epochs or "-"),
            str(side or "-"),
        ]
        for test, source in columns:
            if source == "published":
                cells.append(f"{figure:.2f}" if (figure := row.published.get(test)) else "-")
            else:
                cells.append(_figure(splits.get(source, {}).get(test), source))
        yield cells


def _figure(accuracy: dict[str, float] | None, split: str) -> str:
    if accuracy is None:
        return NOT_RUN
    value, low, high = (100 * accuracy[key] for key in ("value", "low", "high"))
    return f"{value:.2f}" if split == "paper" else f"{value:.1f} ({low:.0f} to {high:.0f})"
