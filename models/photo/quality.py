"""Tells a photo that cannot be used from one that is only hard.

Each check looks at the best part of the picture, so a sharp leaf on a blurred field, on white
paper or on black cloth is sound.
"""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Flaw = Literal["too_dark", "too_bright", "blurred", "too_small"]

LEAST_LONG_SIDE = 128
_DARK, _PALE, _CLIPPED = 72, 150, 248
_PLANT_COLOUR = 30  # Leaves, lesions and straw all have this much more green than blue.
_MOST_CLIPPED_PLANT, _MOST_CLIPPED_FRAME = 0.35, 0.3
_STEPS = ((0, 2), (2, 0), (1, 1), (1, -1))  # A shake blurs one direction only.
_TILES = 6
_NOISE = 6  # Levels. It keeps a flat tile's grain from counting as detail.
_WELL_LIT = 180  # A dimmer photo's detail is raised to this level, or it would pass for grain.
_LEAST_SHARPNESS = 0.33
_BEND_AND_SLOPE = np.array([[1, -2, 1], [-1, 0, 1]], np.float32)


def flaw_of(pixels: NDArray[np.uint8], long_side: float) -> Flaw | None:
    """`pixels` are the network's input, from a photo that was `long_side` pixels long."""
    if long_side < LEAST_LONG_SIDE:
        return "too_small"
    sample = np.moveaxis(pixels[::4, ::4], 2, 0).astype(np.int16, order="C")
    _, green, blue = sample
    brightest, darkest = _histogram(sample.max(axis=0)), _histogram(sample.min(axis=0))
    if brightest[_DARK:].sum() < 0.01:
        return "too_dark"
    if darkest[: _PALE + 1].sum() < 0.005:
        return "too_bright"
    if brightest[_CLIPPED:].sum() > _MOST_CLIPPED_FRAME:
        plant = green[green - blue > _PLANT_COLOUR]
        if plant.size and (plant >= _CLIPPED).mean() > _MOST_CLIPPED_PLANT:
            return "too_bright"
    noise = _NOISE * min(1, max(1, int(green.max())) / _WELL_LIT)
    sharp = np.zeros(len(_STEPS), bool)
    for places in _tile_groups(len(pixels)):
        sharp |= _sharpness(pixels.take(places), noise) >= _LEAST_SHARPNESS
        if sharp.all():
            return None
    return "blurred"


def _histogram(levels: NDArray[np.int16]) -> NDArray[np.float64]:
    """The share at each level."""
    return np.bincount(levels.ravel(), minlength=256) / levels.size


@lru_cache(maxsize=4)
def _tile_groups(side: int) -> list[NDArray[np.intp]]:
    """Where to read green: [before, middle, after; step; tile; pixel]. The middle tiles come first.

    Most photos need no others. All steps are read at once, as each numpy call hands over the GIL.
    """
    rows = (side - 4) // (2 * _TILES)  # Of a tile, which skips every other one.
    end = 2 + 2 * rows * _TILES
    greens = 3 * np.arange(side**2).reshape(side, side)[2:end:2, 2:end] + 1
    tiles = greens.reshape(_TILES, rows, _TILES, -1).swapaxes(1, 2).reshape(_TILES**2, -1)
    off_centre = np.abs(np.indices((_TILES, _TILES)) - (_TILES - 1) / 2).max(axis=0).ravel()
    shifts = np.outer((-1, 0, 1), [3 * (down * side + across) for down, across in _STEPS])
    return [shifts[..., None, None] + tiles[off_centre == ring] for ring in np.unique(off_centre)]


def _sharpness(lines: NDArray[np.uint8], noise: float) -> NDArray[np.float32]:
    """For each step, the sharpest tile's bend over its slope, which does not depend on contrast."""
    changes = np.einsum("ck,kn->cn", _BEND_AND_SLOPE, lines.reshape(3, -1).astype(np.float32))
    tiles = changes.reshape(2, *lines.shape[1:])
    bend, slope = np.sqrt(np.vecdot(tiles, tiles) / lines.shape[-1])
    sharpest: NDArray[np.float32] = (bend / (slope + noise)).max(axis=1)
    return sharpest
