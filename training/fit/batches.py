"""The views that each step trains on."""

import multiprocessing
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from riceleaf.models.networks.registry import architecture_named
from riceleaf.models.photo.decoding import Pixels
from riceleaf.training.augment import camera
from riceleaf.training.augment.views import views
from riceleaf.training.fit.plan import Plan
from riceleaf.training.fit.processes import Processes

MOST_LOADERS = 16
# A teacher can cost more than its student, so it sees this many views a photo and they recur.
TAUGHT_VIEWS_PER_PHOTO = 4


class Example(NamedTuple):
    pixels: Pixels
    target: NDArray[np.float32]
    view: int


class Batch(NamedTuple):
    pixels: Tensor
    targets: Tensor
    views: Tensor


class _Examples(Dataset[Example]):
    def __init__(self, plan: Plan, small_side: int, small_until: int) -> None:
        self._views = views(plan.split("train"), plan.labels, plan.recipe)
        self._side = plan.recipe.side
        self._small_side, self._small_until = small_side, small_until
        self._recurring = _taught_views(plan) if plan.teacher else 0

    def __getitem__(self, index: int) -> Example:
        side = self._small_side if index < self._small_until else self._side
        if not self._recurring:
            return Example(*self._views.view(index, side), index)
        view = index % self._recurring
        pixels, target = self._views.view(view, self._side)
        turned = camera.turn(Image.fromarray(pixels), np.random.default_rng(index))
        return Example(np.array(turned.resize((side, side))), target, view)


def batches(plan: Plan, processes: Processes, steps: range) -> Iterator[Batch]:
    """This process's views for `steps`, which run to the end of training."""
    step_photos = plan.recipe.batch_size * processes.count
    small_views = round(plan.recipe.small_share * steps.stop) * step_photos
    examples = _Examples(plan, plan.record.small_side(plan.recipe.side), small_views)
    first, stop = steps.start * step_photos + processes.rank, steps.stop * step_photos
    return _loader(examples, range(first, stop, processes.count), plan, processes)


def teacher_batches(plan: Plan, processes: Processes) -> Iterator[Tensor]:
    """Each recurring view once, in order, at the teacher's small side."""
    assert plan.teacher
    card, count = plan.teacher.card, _taught_views(plan)
    examples = _Examples(plan, architecture_named(card.architecture).small_side(card.side), count)
    for batch in _loader(examples, range(count), plan, processes):
        yield batch.pixels


def _taught_views(plan: Plan) -> int:
    return len(plan.split("train")) * min(TAUGHT_VIEWS_PER_PHOTO, plan.recipe.epochs)


def _loader(
    examples: _Examples, indices: range, plan: Plan, processes: Processes
) -> Iterator[Batch]:
    on_gpu = processes.device.type == "cuda"
    # On a CPU the network needs the cores more than the augmentation does.
    loaders = min(MOST_LOADERS, processes.cores - 1 if on_gpu else (processes.cores + 2) // 4)
    size = plan.recipe.batch_size
    multiprocessing.set_forkserver_preload([__name__])  # Or each loader would import its own torch.
    for arrays in DataLoader(
        examples, size, sampler=indices, num_workers=loaders, collate_fn=_stacked
    ):
        yield Batch(*map(torch.from_numpy, arrays))


def _stacked(examples: list[Example]) -> list[NDArray[Any]]:
    """Arrays leave a worker through a pipe. Tensors would need /dev/shm, which is often tiny."""
    return [np.stack(field) for field in zip(*examples, strict=True)]
