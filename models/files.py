"""Folders as people really keep them."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from riceleaf.models.errors import RiceleafError

SURVEY_RECORD = "survey.sqlite"  # It marks a survey's output, whose pictures are no new photos.
# Anything else is opened, so a photo with an odd or missing extension is never passed over.
_COMPANION_FILE = re.compile(
    r"\.(aae|csv|db|docx|ini|json|md|mov|mp4|pdf|tsv|txt|xlsx|xml|xmp|zip)$", re.IGNORECASE
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def check_vacant(folder: Path) -> None:
    """Nothing is ever written over a user's files."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RiceleafError(f"{folder} already exists. Choose another folder, or remove it first.")


def check_unwritten(*files: Path) -> None:
    for file in files:
        if file.exists():
            raise RiceleafError(f"{file} already exists. Choose another name, or remove it first.")


@contextmanager
def written_whole(folder: Path) -> Iterator[Path]:
    """A place to write, which becomes `folder` only if nothing fails."""
    check_vacant(folder)
    folder = folder.resolve()
    staging = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}")
    staging.mkdir(parents=True)
    try:
        yield staging
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    try:
        if folder.is_dir():
            folder.rmdir()  # Windows renames onto nothing, not even an empty folder.
        staging.rename(folder)
    except OSError as error:
        raise RiceleafError(
            f"{folder} cannot be written ({error.strerror}). The result is in {staging}."
        ) from None


@contextmanager
def staged(file: Path) -> Iterator[Path]:
    """A place to write, which becomes `file` only if nothing fails."""
    staging = file.with_name(f".{file.name}.new")
    try:
        yield staging
        staging.replace(file)
    finally:
        staging.unlink(missing_ok=True)


@contextmanager
def replaced_whole(file: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A staged text file, which is on the disk before it replaces `file`."""
    with (
        staged(file) as staging,
        staging.open("w", encoding=encoding, errors="replace", newline="") as out,
    ):
        yield out
        out.flush()
        os.fsync(out.fileno())


def photo_files(folder: Path, skipped: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file under `folder` that may be a photo, in name order. Links are followed."""
    real = folder.resolve()
    if real in skipped:
        return
    try:
        names = sorted(path.name for path in folder.iterdir())
    except OSError:
        yield folder  # Reading it fails like any bad file, so it is named and the rest go on.
        return
    if SURVEY_RECORD in names:
        return
    for name in names:
        path = folder / name
        if is_hidden(name):
            continue
        if path.is_dir():
            yield from photo_files(path, skipped | {real})
        elif not _COMPANION_FILE.search(name):
            yield path
