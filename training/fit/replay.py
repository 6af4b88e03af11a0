"""A step's forward and backward pass as a CUDA graph."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from riceleaf.models.cuda_graph import captured


class Replay:
    """Captures anew when the batch's shape changes, as it does after the small views."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._inputs: list[Tensor] = []

    def __call__(self, work: Callable[..., Tensor], batch: list[Tensor]) -> Tensor:
        if [part.shape for part in batch] != [part.shape for part in self._inputs]:
            self._inputs = [part.clone() for part in batch]
            self._replay = captured(partial(work, *self._inputs), self._stream)
        for fixed, part in zip(self._inputs, batch, strict=True):
            fixed.copy_(part)
        return self._replay().clone()
