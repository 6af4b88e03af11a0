"""Tells leaves from what lies behind them, with no class label.

Colour and place give a rough guess. A linear probe on DINOv2's patch features, fitted to that guess
over many photos, averages its errors out. GrabCut then follows the edges.
"""

from itertools import cycle

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageChops
from sklearn.linear_model import LogisticRegression

from riceleaf.models.networks.registry import architecture_named
from riceleaf.models.networks.rice_vit import PATCH, patch_features
from riceleaf.training.fit.precision import mixed_precision
from riceleaf.training.fit.pretrained import load_starting_weights

Field = NDArray[np.float32]

GRID = 32  # Patches a side. With fewer, thin blades are lost.
_EDGE_SIDE = 160  # GrabCut's time grows faster than its pixels.
# The probe's log-odds above which a pixel is: not surely background, likely leaf, surely leaf.
_LEVELS = (-1.5, -0.3, 0.7)
_ROLLED_PHOTOS = 48
_LARGEST_LESION = 0.02  # Of the frame.


class LeafFinder:
    def __init__(self, examples: list[Image.Image], device: torch.device) -> None:
        record = architecture_named("rice-vit")
        assert record.starting_weights
        network = record.build(1)
        # Not the shipped rice-vit, which knows these photos' classes.
        load_starting_weights(network, record.starting_weights, record)
        self._network, self._device = network.to(device).eval(), device
        features = np.stack([self._features(picture) for picture in examples])
        # What position alone adds, or the probe would learn the framing. The photos are rolled,
        # since in some collections the middle is always leaf.
        shifts = np.random.default_rng(0).random((_ROLLED_PHOTOS, 2))
        rolled = (
            ImageChops.offset(picture, *(shift * picture.size).astype(int).tolist())
            for shift, picture in zip(shifts, cycle(examples))
        )
        self._usual = sum(map(self._features, rolled)) / _ROLLED_PHOTOS
        guess = np.stack([_rough_guess(picture).ravel() for picture in examples])
        low, high = np.quantile(guess, (0.25, 0.65))
        clear = (guess < low) | (guess > high)
        probe = LogisticRegression(alpha=clear.sum() / 3, class_weight="balanced")
        self._probe = probe.fit((features - self._usual)[clear], guess[clear] > high)

    def odds(self, picture: Image.Image) -> Field:
        """The log-odds that each patch is leaf."""
        odds = self._probe.decision_function(self._features(picture) - self._usual)
        return np.asarray(odds, np.float32).reshape(GRID, GRID)

    @torch.inference_mode()
    def _features(self, picture: Image.Image) -> Field:
        pixels = torch.from_numpy(np.array(picture.resize((GRID * PATCH,) * 2)))
        with mixed_precision(self._device):
            features = patch_features(self._network, pixels[None].to(self._device))
        return features[0].float().cpu().numpy()


def leaf_mask(picture: Image.Image, odds: Field) -> Image.Image:
    """White on the leaves, at the picture's size."""
    size = (_EDGE_SIDE, _EDGE_SIDE)
    levels = np.digitize(cv2.resize(odds, size, interpolation=cv2.INTER_CUBIC), _LEVELS)
    seeds = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
    mask = seeds[levels]
    if 0.02 < (levels < 2).mean() < 0.98:  # GrabCut needs some of each.
        cv2.setRNGSeed(0)
        small, models = np.asarray(picture.resize(size)), np.zeros((2, 1, 65))
        cv2.grabCut(small, mask, (0, 0, 0, 0), *models, 1, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    kept = cv2.medianBlur(255 * np.isin(mask, seeds[2:]).astype(np.uint8), 3)
    # A lesion is not leaf-coloured. So a gap is leaf, unless it holds sure background and is
    # large or open to the frame's edge.
    _, gaps = cv2.connectedComponents(255 - kept, connectivity=4)
    large = np.flatnonzero(np.bincount(gaps.astype(int).ravel()) > _LARGEST_LESION * gaps.size)
    large_or_open = np.concatenate([large, gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]])
    kept[~np.isin(gaps, np.intersect1d(large_or_open, gaps[levels == 0]))] = 255
    return Image.fromarray(kept).resize(picture.size, Image.Resampling.BICUBIC)


def _rough_guess(picture: Image.Image) -> Field:
    """For each patch, how colourful and central it is, against the best of its photo."""
    colour = np.ptp(np.asarray(picture.resize((3 * GRID,) * 2)), axis=2).astype(np.float32) + 5
    middle = np.hanning(GRID) + 0.7
    guess = cv2.resize(colour, (GRID, GRID), interpolation=cv2.INTER_AREA) * np.outer(
        middle, middle
    )
    return np.asarray(guess / np.quantile(guess, 0.95), np.float32)
