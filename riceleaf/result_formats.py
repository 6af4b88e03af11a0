"""Writing answers as they come: a table for people, CSV or JSON for tools."""

import csv
import json
import re
from typing import Any, TextIO

from riceleaf.tables import printable

Result = dict[str, Any]  # An answer or a failed photo, as over HTTP.

# What a spreadsheet would run: at a cell's start, or after the semicolon that some split cells on.
_FORMULA = re.compile(r'(^|;)([ "]*[=+@-])')


class Table:
    def __init__(self, classes: list[str], out: TextIO) -> None:
        self._out = out
        self._width = max(len(printable(name)) for name in [*classes, "class"])
        self._row("status", "class", "confidence", "photo")

    def write(self, result: Result) -> None:
        photo = result["filename"]
        if "error" in result:
            self._row("error", "-", "-", f"{photo}: {result['error']['message']}")
        elif result["disease_class"] is None:
            self._row(result["status"], "-", "-", photo)
        else:
            self._row("diagnosed", result["disease_class"], f"{result['confidence']:.2f}", photo)

    def close(self) -> None:
        pass

    def _row(self, status: str, label: str, confidence: str, photo: str) -> None:
        label = printable(label).ljust(self._width)
        self._out.write(f"{status:9}  {label}  {confidence:10}  {printable(photo)}\n")


class Csv:
    COLUMNS = ("filename", "status", "disease_class", "confidence", "model", "model_version")

    def __init__(self, classes: list[str], out: TextIO) -> None:
        self._classes = classes
        self._writer = csv.writer(out, lineterminator="\n")
        self._row([*self.COLUMNS, *(f"p_{name}" for name in classes), "heatmap", "error"])

    def write(self, result: Result) -> None:
        fields = {"status": "error", **result}
        probabilities = result.get("probabilities", {})
        self._row(
            [
                *map(fields.get, self.COLUMNS),
                *map(probabilities.get, self._classes),
                result.get("heatmap"),
                result.get("error", {}).get("message"),
            ]
        )

    def close(self) -> None:
        pass

    def _row(self, cells: list[object]) -> None:
        self._writer.writerow(map(_spreadsheet_cell, cells))


class Json:
    """An array with one answer on each line."""

    def __init__(self, classes: list[str], out: TextIO) -> None:
        self._out = out
        self._separator = "\n"
        out.write("[")

    def write(self, result: Result) -> None:
        self._out.write(self._separator + json.dumps(result))
        self._separator = ",\n"

    def close(self) -> None:
        self._out.write("\n]\n")


FORMATS: dict[str, type[Table | Csv | Json]] = {"table": Table, "csv": Csv, "json": Json}


def _spreadsheet_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'\2", printable(value))
    return value
