"""The CUDA engine. On a CPU the same code runs without graphs, and in fp32 is the reference."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from riceleaf.models.bundle import Bundle
from riceleaf.models.cuda_graph import captured
from riceleaf.models.networks.weights import load_network
from riceleaf.models.photo.decoding import Pixels
from riceleaf.models.scores import Scores, split_scores

Forward = Callable[[], list[Tensor]]

# A reload captures graphs while other models serve, and a capture needs the GPU to itself.
_device_lock = threading.Lock()


class TorchEngine:
    """Pads each batch to one of a few sizes, so that each size is one captured CUDA graph."""

    name = "torch"
    lanes = 1
    batch_sizes: tuple[int, ...] = (1, 2, 4, 8, 16, 32)

    def __init__(self, bundle: Bundle, device: str, full_precision: bool) -> None:
        self.bundle = bundle
        self.device = device
        self.precision = "fp32" if full_precision else "fp16"
        network = load_network(bundle)
        if not full_precision:
            _halve(network.features)
        shape = (self.batch_sizes[-1], bundle.card.side, bundle.card.side, 3)
        with _device_lock:
            self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._staging = torch.zeros(shape, dtype=torch.uint8, pin_memory=device == "cuda")
            self._input = self._staging.to(device)
        self._forwards: dict[int, Forward] = {}
        if device == "cuda":
            # Graphs share memory, since each one's outputs are copied out before the next runs.
            stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()  # type: ignore[no-untyped-call]
            self._capture = partial(captured, stream=stream, pool=pool)

    def take(self, waiting: int) -> int:
        if self.device == "cuda":
            return min(waiting, self.batch_sizes[-1])
        return max(size for size in self.batch_sizes if size <= waiting)  # Padding is not free.

    def run(self, photos: Sequence[Pixels], alone: bool) -> list[Scores]:
        count = len(photos)
        with _device_lock, torch.inference_mode(), _without_tf32():
            try:
                forward = self._forward(min(size for size in self.batch_sizes if size >= count))
                np.stack(photos, out=self._staging.numpy()[:count])
                self._input[:count].copy_(self._staging[:count], non_blocking=True)
                # Copying to the host waits for the GPU.
                return split_scores(*(output[:count].cpu().numpy() for output in forward()))
            except torch.OutOfMemoryError as error:
                torch.cuda.empty_cache()
                raise MemoryError("The GPU is out of memory.") from error

    def _forward(self, batch_size: int) -> Forward:
        if batch_size not in self._forwards:
            # No reference to self: a replaced model must free its memory at once.
            network, pixels = self._network, self._input[:batch_size]

            def eager() -> list[Tensor]:
                return list(network(pixels))

            self._forwards[batch_size] = self._capture(eager) if self.device == "cuda" else eager
        return self._forwards[batch_size]


@contextmanager
def _without_tf32() -> Iterator[None]:
    """A GPU would otherwise round fp32 products to ten bits. The host's choice comes back."""
    backends: tuple[Any, ...] = (torch.backends.cudnn, torch.backends.cuda.matmul)
    before = [backend.allow_tf32 for backend in backends]
    try:
        for backend in backends:
            backend.allow_tf32 = False
        yield
    finally:
        for backend, allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = allowed


def _halve(features: nn.Module) -> None:
    """Batch norms keep fp32 statistics, whose smallest variances fp16 cannot hold."""
    for module in features.modules():
        if not isinstance(module, nn.BatchNorm2d):
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.half()
