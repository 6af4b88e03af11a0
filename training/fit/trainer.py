"""Takes training steps. All its state can be saved, so a stopped run resumes to the same result."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from riceleaf.models.networks.dense import Network
from riceleaf.training.fit.objective import Objective
from riceleaf.training.fit.optimizers import Rates, build_optimizer, warm_cosine
from riceleaf.training.fit.precision import training_dtype
from riceleaf.training.fit.processes import Processes
from riceleaf.training.fit.replay import Replay
from riceleaf.training.recipes import Recipe

NORM_MOMENTUM = 0.1


class Trainer:
    def __init__(
        self,
        objective: Objective,
        rates: Rates,
        recipe: Recipe,
        steps: int,
        processes: Processes,
    ) -> None:
        self.network = network = objective.network
        self._processes, self._seed = processes, recipe.seed
        self._objective = objective.to(processes.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._frozen = _frozen_layers(network, rates).requires_grad_(False)
        self._gradient_limit = recipe.gradient_limit
        self._shared_objective = processes.share_gradients(objective)
        self._optimizer = build_optimizer(objective.parameters(), rates, recipe)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda step: warm_cosine(step, steps)
        )
        self._scaler = torch.amp.GradScaler(
            processes.device.type, enabled=training_dtype(processes.device) == torch.float16
        )
        self._norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
        alone_on_gpu = processes.device.type == "cuda" and processes.count == 1
        self._replay = Replay() if alone_on_gpu else None
        network.eval()

    def steps(self, batches: Iterable[Iterable[Tensor]]) -> Iterator[Tensor]:
        """Trains on each batch of views, and yields its loss and accuracy."""
        for batch in batches:
            self._begin_step(step := self._schedule.last_epoch)
            on_device = [part.to(self._processes.device, non_blocking=True) for part in batch]
            # A graph would keep the batch norms' momentum as it was at the capture.
            if self._replay and step + 1 >= 1 / NORM_MOMENTUM:
                result = self._replay(self._gradients, on_device)
            else:
                result = self._gradients(*on_device)
            if self._gradient_limit:
                self._scaler.unscale_(self._optimizer)
                nn.utils.clip_grad_norm_(self.network.parameters(), self._gradient_limit)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "This overload of")  # From adabound.
                self._scaler.step(self._optimizer)
            self._scaler.update()
            self._schedule.step()
            yield result

    def _gradients(self, *batch: Tensor) -> Tensor:
        self._optimizer.zero_grad()
        loss, accuracy = self._shared_objective(*batch)
        self._scaler.scale(loss).backward()
        return torch.stack([loss.detach(), accuracy])

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # AdaBound keeps its base rates outside its state; building it anew has set them.
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])

    def _stateful(self) -> dict[str, Any]:
        return {
            "objective": self._objective,
            "optimizer": self._optimizer,
            "schedule": self._schedule,
            "scaler": self._scaler,
        }

    def _begin_step(self, step: int) -> None:
        if not self.network.training:  # It has been scoring.
            self._objective.train()
            self._frozen.eval()
        # Dropout then draws the same after a resume.
        torch.manual_seed(hash((self._seed, step, self._processes.rank)))
        # A plain mean at first, or a short run would end with its starting statistics mixed in.
        for norm in self._norms:
            norm.momentum = max(NORM_MOMENTUM, 1 / (step + 1))


def _frozen_layers(network: Network, rates: Rates) -> nn.Sequential:
    """Those at the start in which nothing learns."""
    return nn.Sequential(
        *takewhile(lambda layer: not any(rates[p] for p in layer.parameters()), network.features)
    )
