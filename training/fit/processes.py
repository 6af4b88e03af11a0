"""The processes that train together, each on its own device: one, or as many as torchrun starts."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, nn

from riceleaf.models.cores import usable_cores
from riceleaf.models.gpu import usable_device
from riceleaf.models.memory import keep_freed_memory

# The others wait while the first process reads every photo.
_PATIENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1
    cores: int = 1  # Each one's share of its machine.

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader[Result](self, work: Callable[[], Result]) -> Result:
        """The first process does the work, and all get its result."""
        box: list[Any] = [work() if self.leads else None]
        if self.count > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        result: Result = box[0]
        return result

    def share_gradients(self, module: nn.Module) -> nn.Module:
        if self.count == 1:
            return module
        # Each keeps its own batch statistics, and the first one's go into the bundle.
        return nn.parallel.DistributedDataParallel(module, broadcast_buffers=False)


@contextmanager
def joined(device_name: str) -> Iterator[Processes]:
    device = _device(device_name)
    cores = max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if device.type == "cpu":
        keep_freed_memory()
    if not distributed.is_torchelastic_launched():
        yield Processes(device, cores=cores)
        return
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size(), cores)
    finally:
        distributed.destroy_process_group()


def _device(name: str) -> torch.device:
    index = int(os.environ.get("LOCAL_RANK", 0))
    if usable_device(name, index) == "cpu":
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
        return torch.device("cpu")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
