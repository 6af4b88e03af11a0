"""A copy of a data set with its leaves on one colour, after the RiceDRA-Net paper's SBG."""

import random
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image

from riceleaf.models.errors import RiceleafError
from riceleaf.models.files import written_whole
from riceleaf.models.tables import write_csv_row
from riceleaf.training.data.dataset import Sample
from riceleaf.training.data.preparation import read_pictures
from riceleaf.training.papers.leaf_finder import LeafFinder, leaf_mask

# The paper does not say which colour it used.
MANIFESTS = {"black": "manifest.csv", "white": "manifest-white.csv"}
_MOST_EXAMPLES = 120


def write_single_background(samples: list[Sample], out: Path, device: torch.device) -> None:
    """Writes the photos, and for each colour a manifest that keeps their labels and groups."""
    untested = [sample for sample in samples if sample.split != "test"] or samples
    examples = random.Random(0).sample(untested, min(len(untested), _MOST_EXAMPLES))
    with written_whole(out) as folder:
        finder = LeafFinder(
            _read_all(examples, lambda _, picture: picture, "Reading examples"), device
        )

        def write(index: int, picture: Image.Image) -> None:
            mask = leaf_mask(picture, finder.odds(picture))
            for colour in MANIFESTS:
                cut_out = Image.composite(picture, Image.new("RGB", picture.size, colour), mask)
                cut_out.save(folder / f"{index}-{colour}.png", compress_level=1)

        distinct = {sample.path: sample for sample in samples}
        _read_all(list(distinct.values()), write, "Cutting leaves out")
        numbers = {path: number for number, path in enumerate(distinct)}
        for colour, manifest in MANIFESTS.items():
            with (folder / manifest).open("w", encoding="utf-8", newline="") as file:
                write_csv_row(file, ["path", "label", "split", "group", "source"])
                for s in samples:
                    name = f"{numbers[s.path]}-{colour}.png"
                    write_csv_row(file, [name, s.label, s.split, s.group, s.source])


def _read_all[Result](
    samples: list[Sample], use: Callable[[int, Image.Image], Result], purpose: str
) -> list[Result]:
    results, unreadable = read_pictures(samples, use, purpose=purpose)
    for path, cause in unreadable.items():
        raise RiceleafError(f"{path}: {cause}")
    return results
