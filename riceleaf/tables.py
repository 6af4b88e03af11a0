"""Plain tables for a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Spells out control characters, so that a file's name cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))
