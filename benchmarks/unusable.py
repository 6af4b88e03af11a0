"""How often spoilt copies of a manifest's photos are named rightly, and sound ones blamed."""

import argparse
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks.harness import encoded, print_markdown
from riceleaf.models.decision.labels import NOT_RICE
from riceleaf.models.photo.quality import Flaw
from riceleaf.service.inference.decoding import DECODING_BUDGET_BYTES, MemoryBudget, decode
from riceleaf.service.tally import Tally
from riceleaf.training.data.dataset import chosen_split, read_dataset

Change = Callable[[Image.Image], Image.Image]


def exposed(factor: float) -> Change:
    return lambda photo: ImageEnhance.Brightness(photo).enhance(factor)


def out_of_focus(share: float) -> Change:
    return lambda photo: photo.filter(ImageFilter.GaussianBlur(share * min(photo.size)))


def shaken(photo: Image.Image) -> Image.Image:
    pixels, length = np.asarray(photo), min(photo.size) // 12
    steps = [pixels[:, step : step - length] for step in range(length)]
    return Image.fromarray(np.mean(steps, axis=0).astype(np.uint8))


CHANGES: dict[str, tuple[Change, Flaw | None]] = {
    "as it is": (lambda photo: photo, None),
    "half as bright": (exposed(0.5), None),
    "a fifth as bright": (exposed(0.2), "too_dark"),
    "four times as bright": (exposed(4), "too_bright"),
    "blurred by 1% of its short side": (out_of_focus(0.01), "blurred"),
    "blurred by 3%": (out_of_focus(0.03), "blurred"),
    "shaken by 8%": (shaken, "blurred"),
    "64 px long": (lambda photo: ImageOps.contain(photo, (64, 64)), "too_small"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    samples = chosen_split(read_dataset(parser.parse_args().manifest), None)
    files = [sample.path.read_bytes() for sample in samples if sample.label != NOT_RICE]
    budget, rows = MemoryBudget(DECODING_BUDGET_BYTES, Tally()), []
    for name, (change, wanted) in CHANGES.items():
        copies = (encoded(change(Image.open(io.BytesIO(file)).convert("RGB"))) for file in files)
        right = sum(decode(copy, 224, False, budget).flaw == wanted for copy in copies)
        rows.append([name, wanted or "sound", f"{right} of {len(files)}", 100 * right / len(files)])
    print_markdown(["photo", "should be", "is", "%"], rows)


if __name__ == "__main__":
    main()
