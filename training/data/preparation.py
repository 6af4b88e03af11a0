"""Reads every photo once, before training, and keeps a small copy to train from."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from tqdm import tqdm

from riceleaf.models.cores import usable_cores
from riceleaf.models.errors import RiceleafError
from riceleaf.models.photo.decoding import Photo
from riceleaf.training.augment.framing import is_on_sheet
from riceleaf.training.data.dataset import Sample
from riceleaf.training.data.fingerprints import fingerprint
from riceleaf.training.data.scenes import find_scenes, landmarks

# Enough to tell scenes apart, and small enough to decode in under a millisecond.
SURVEY_SIDE = 320
_MOST_NAMED = 20


class TrainingPhoto(NamedTuple):
    sample: Sample
    small_copy: Path
    on_sheet: bool
    digest: str  # Of the pixels, so that renamed copies share it.
    fingerprint: bytes


def read_pictures[Result](
    samples: list[Sample],
    use: Callable[[int, Image.Image], Result],
    side: int = SURVEY_SIDE,
    purpose: str = "Reading photos",
) -> tuple[list[Result], dict[Path, str]]:
    """What `use` makes of each readable photo and its index, and why the others are not."""

    def read(index: int) -> Result | RiceleafError:
        try:
            picture = Photo.from_file(samples[index].path, side).picture(side)
        except RiceleafError as error:
            return RiceleafError(str(error))  # The original's traceback holds the file's bytes.
        return use(index, picture)

    outcomes = _on_all_cores(read, len(samples), purpose)
    pairs = zip(samples, outcomes, strict=True)
    unreadable = {s.path: str(each) for s, each in pairs if isinstance(each, RiceleafError)}
    return [each for each in outcomes if not isinstance(each, RiceleafError)], unreadable


def _on_all_cores[Result](work: Callable[[int], Result], count: int, purpose: str) -> list[Result]:
    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(tqdm(threads.map(work, range(count)), purpose, count, unit="photo"))


def pixel_digest(picture: Image.Image) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()


def prepare(
    samples: list[Sample], folder: Path, skip_unreadable: bool, network_side: int = 0
) -> list[TrainingPhoto]:
    """The copies are large enough for a crop of half the frame to fill `network_side`."""
    folder.mkdir(parents=True, exist_ok=True)

    def shrink(index: int, picture: Image.Image) -> TrainingPhoto:
        small_copy = folder / f"{index}.jpg"
        picture.info.clear()
        picture.save(small_copy, quality=95, subsampling=0)
        return TrainingPhoto(
            samples[index],
            small_copy,
            is_on_sheet(picture),
            pixel_digest(picture),
            fingerprint(picture),
        )

    photos, unreadable = read_pictures(
        samples, shrink, max(SURVEY_SIDE, round(2**0.5 * network_side))
    )
    lines = [f"{path}: {cause}" for path, cause in unreadable.items()]
    if unreadable and not skip_unreadable:
        heading = (
            f"{len(unreadable)} of {len(samples)} files cannot be read. "
            "Mend or remove them, or pass --skip-unreadable."
        )
        raise RiceleafError("\n".join([heading, *lines[:_MOST_NAMED]]))
    for line in lines:
        tqdm.write(f"Skipping {line}")
    return photos


def with_scenes(photos: list[TrainingPhoto], search: bool = True) -> list[TrainingPhoto]:
    """Puts each photo in a group. Stated groups are trusted if every photo has one."""
    groups = [photo.sample.group for photo in photos]
    if all(groups) or not search:
        return [relabelled(photo, group=photo.sample.group or photo.digest) for photo in photos]
    marks = _on_all_cores(
        lambda index: landmarks(Image.open(photos[index].small_copy)), len(photos), "Describing"
    )
    scenes = find_scenes(marks, [photo.digest for photo in photos])
    scenes.join_equal(groups)
    return [relabelled(p, group=photos[scenes.of(n)].digest) for n, p in enumerate(photos)]


def relabelled(photo: TrainingPhoto, **fields: str) -> TrainingPhoto:
    return photo._replace(sample=replace(photo.sample, **fields))  # type: ignore[arg-type]


def data_hash(photos: list[TrainingPhoto]) -> str:
    """Covers what training sees, and not where the files are."""
    rows = [
        (p.digest, p.sample.label, p.sample.split, p.sample.group, p.sample.source) for p in photos
    ]
    return hashlib.sha256(repr(rows).encode()).hexdigest()
