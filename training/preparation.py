"""Reads every photo once, before training, and keeps a small copy to train from."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from models.cores import usable_cores
from models.errors import RiceleafError
from models.photo import Photo
from training.dataset import Sample
from training.framing import is_on_paper

# Enough for a crop to keep its detail, and small enough to decode in under a millisecond.
SMALL_COPY_SIDE = 320
_MOST_NAMED = 20


class TrainingPhoto(NamedTuple):
    sample: Sample
    small_copy: Path
    on_paper: bool
    digest: str  # Of the pixels, so that renamed copies share it.


def prepare(samples: list[Sample], folder: Path, skip_unreadable: bool) -> list[TrainingPhoto]:
    folder.mkdir(parents=True, exist_ok=True)

    def shrink(index: int) -> TrainingPhoto | str:
        sample, small_copy = samples[index], folder / f"{index}.jpg"
        try:
            picture = Photo.from_file(sample.path, SMALL_COPY_SIDE).picture(SMALL_COPY_SIDE)
        except RiceleafError as error:
            return f"{sample.path}: {error}"
        picture.info.clear()
        picture.save(small_copy, quality=95, subsampling=0)
        digest = hashlib.sha256(picture.tobytes()).hexdigest()
        grouped = replace(sample, group=sample.group or digest)
        return TrainingPhoto(grouped, small_copy, is_on_paper(picture), digest)

    with ThreadPoolExecutor(usable_cores()) as readers:
        outcomes = readers.map(shrink, range(len(samples)))
        read = list(tqdm(outcomes, "Reading photos", len(samples), unit="photo"))
    unreadable = [outcome for outcome in read if isinstance(outcome, str)]
    if unreadable and not skip_unreadable:
        heading = (
            f"{len(unreadable)} of {len(samples)} files cannot be read. "
            "Mend or remove them, or pass --skip-unreadable."
        )
        raise RiceleafError("\n".join([heading, *unreadable[:_MOST_NAMED]]))
    for line in unreadable:
        tqdm.write(f"Skipping {line}")
    return [outcome for outcome in read if isinstance(outcome, TrainingPhoto)]


def data_hash(photos: list[TrainingPhoto]) -> str:
    """Covers what training sees, and not where the files are."""
    rows = [
        (p.digest, p.sample.label, p.sample.split, p.sample.group, p.sample.source) for p in photos
    ]
    return hashlib.sha256(repr(rows).encode()).hexdigest()
