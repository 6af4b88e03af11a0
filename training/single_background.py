"""A copy of a data set with each leaf on black, after the RiceDRA-Net paper's SBG test set.

The paper does not give its method. Here GrabCut takes what is in focus for the leaf.
"""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from models.errors import RiceleafError
from models.files import written_whole
from training.dataset import Sample
from training.framing import is_on_paper, plant_pixels
from training.preparation import read_pictures

MANIFEST = "manifest.csv"
_SIDE = 96  # GrabCut's time grows faster than its pixels.


def without_background(picture: Image.Image) -> Image.Image:
    small = picture.resize((_SIDE, _SIDE))
    leaf = plant_pixels(small) if is_on_paper(picture) else _in_focus(picture)
    likely = leaf.astype(np.uint8)
    mask = np.where(leaf, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    mask[cv2.erode(likely, np.ones((9, 9), np.uint8)) > 0] = cv2.GC_FGD
    mask[cv2.dilate(likely, np.ones((21, 21), np.uint8)) == 0] = cv2.GC_BGD
    if leaf.any() and not leaf.all():
        cv2.setRNGSeed(0)
        models = np.zeros((2, 1, 65))
        cv2.grabCut(np.asarray(small), mask, (0, 0, 0, 0), *models, 2, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    kept = cv2.medianBlur(255 * np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8), 5)
    outline = Image.fromarray(kept).resize(picture.size, Image.Resampling.BICUBIC)
    return Image.composite(picture, Image.new("RGB", picture.size), outline)


def _in_focus(picture: Image.Image) -> cv2.typing.MatLike:
    """The sharper part of the frame, with the middle favoured."""
    grey = np.asarray(picture.convert("L").resize((2 * _SIDE, 2 * _SIDE)), np.float32)
    detail = cv2.GaussianBlur(np.abs(cv2.Laplacian(grey, -1)), (0, 0), 7)[::2, ::2]
    middle = np.hanning(_SIDE) + 2
    sharpness = detail * middle * middle[:, None]
    return np.asarray(sharpness > np.quantile(sharpness, 0.55))


def write_single_background(samples: list[Sample], out: Path) -> None:
    """Writes the photos, and a manifest that keeps their labels, splits and groups."""
    with written_whole(out) as folder:

        def write(index: int, picture: Image.Image) -> None:
            without_background(picture).save(folder / f"{index}.png", compress_level=1)

        _, unreadable = read_pictures(samples, write)
        for path, cause in unreadable.items():
            raise RiceleafError(f"{path}: {cause}")
        with (folder / MANIFEST).open("w", encoding="utf-8", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["path", "label", "split", "group", "source"])
            for index, s in enumerate(samples):
                rows.writerow([f"{index}.png", s.label, s.split, s.group, s.source])
