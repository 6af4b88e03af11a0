"""A copy of a data set with its leaves on one colour, after the RiceDRA-Net paper's SBG."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image

from riceleaf.models.errors import RiceleafError
from riceleaf.models.files import staged, written_whole
from riceleaf.models.tables import write_csv_row
from riceleaf.training.data.dataset import Sample
from riceleaf.training.data.preparation import read_pictures
from riceleaf.training.papers.leaf_finder import LeafFinder, leaf_mask

# The paper does not say which colour it used.
MANIFESTS = {"black": "manifest.csv", "white": "manifest-white.csv"}
_MOST_EXAMPLES = 120


class CutOuts:
    """A folder of these photos on each colour. Each is cut out when first asked for, and kept."""

    def __init__(self, samples: list[Sample], folder: Path, device: torch.device) -> None:
        self._samples, self._folder, self._device = samples, folder, device
        paths = dict.fromkeys(sample.path for sample in samples)
        self._numbers = {path: number for number, path in enumerate(paths)}

    def of(self, samples: list[Sample], colour: str) -> list[Sample]:
        distinct = {sample.path: sample for sample in samples}.values()
        if missing := [sample for sample in distinct if not self._file(sample, colour).exists()]:
            self._folder.mkdir(parents=True, exist_ok=True)
            finder = self._finder

            def write(index: int, picture: Image.Image) -> None:
                self._write(missing[index], picture, leaf_mask(picture, finder.odds(picture)))

            _read_all(missing, write, "Cutting leaves out")
        return [replace(sample, path=self._file(sample, colour)) for sample in samples]

    @cached_property
    def _finder(self) -> LeafFinder:
        untested = [sample for sample in self._samples if sample.split != "test"] or self._samples
        examples = random.Random(0).sample(untested, min(len(untested), _MOST_EXAMPLES))
        pictures = _read_all(examples, lambda _, picture: picture, "Reading examples")
        return LeafFinder(pictures, self._device)

    def _file(self, sample: Sample, colour: str) -> Path:
        return self._folder / f"{self._numbers[sample.path]}-{colour}.png"

    def _write(self, sample: Sample, picture: Image.Image, mask: Image.Image) -> None:
        for colour in MANIFESTS:
            cut_out = Image.composite(picture, Image.new("RGB", picture.size, colour), mask)
            with staged(self._file(sample, colour)) as staging:
                cut_out.save(staging, "PNG", compress_level=1)


def write_single_background(samples: list[Sample], out: Path, device: torch.device) -> None:
    """Writes the photos, and for each colour a manifest that keeps their labels and groups."""
    with written_whole(out) as folder:
        cut_outs = CutOuts(samples, folder, device)
        for colour, manifest in MANIFESTS.items():
            with (folder / manifest).open("w", encoding="utf-8", newline="") as file:
                write_csv_row(file, ["path", "label", "split", "group", "source"])
                for s in cut_outs.of(samples, colour):
                    write_csv_row(file, [s.path.name, s.label, s.split, s.group, s.source])


def _read_all[Result](
    samples: list[Sample], use: Callable[[int, Image.Image], Result], purpose: str
) -> list[Result]:
    results, unreadable = read_pictures(samples, use, purpose=purpose)
    for path, cause in unreadable.items():
        raise RiceleafError(f"{path}: {cause}")
    return results
