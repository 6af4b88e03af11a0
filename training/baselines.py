"""The networks that the AB-SE-DenseNet paper times, in eager fp32 torch as it ran them.

Their weights are random, which changes no timing. `python -m training.baselines NAME PHOTO DEVICE`
is one cold run.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch

from models.networks import ARCHITECTURES, build_network
from models.photo import Photo, Pixels

TIMED = (*ARCHITECTURES, "resnet50", "vgg19", "vit_base_patch16_224")
SIDE = 224


class Eager:
    def __init__(self, name: str, device: str) -> None:
        self._ours = name in ARCHITECTURES
        network = build_network(name, 5) if self._ours else timm.create_model(name, num_classes=5)
        self._network = network.to(device).eval()
        self._device = device
        self.parameters = sum(parameter.numel() for parameter in network.parameters())

    @torch.inference_mode()
    def run(self, photos: Sequence[Pixels], alone: bool) -> object:
        pixels = torch.from_numpy(np.stack(photos)).to(self._device)
        if self._ours:
            return self._network(pixels)[0].cpu()
        return self._network(pixels.permute(0, 3, 1, 2) / 255).cpu()


if __name__ == "__main__":
    name, photo, device = sys.argv[1:]
    Eager(name, device).run([Photo.from_file(Path(photo), SIDE).pixels()], alone=True)
