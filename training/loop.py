"""The training loop. All its state can be saved, so a stopped run resumes to the same result."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from adabound import AdaBound
from torch import Tensor, nn

from models.networks import Network
from training.precision import mixed_precision, training_dtype
from training.recipes import Recipe

LABEL_SMOOTHING = 0.05
WARM_UP_SHARE = 0.05
NORM_MOMENTUM = 0.1
# Layers that start from nothing learn this much faster than pretrained ones.
NEW_LAYER_BOOST = 5
# The SGD rate that AdaBound's bounds close in on, for each unit of its first rate.
ADABOUND_FINAL_RATIO = 200


class Trainer:
    def __init__(
        self,
        network: Network,
        pretrained: set[str],
        teacher_features: Tensor | None,
        recipe: Recipe,
        steps: int,
    ) -> None:
        """`pretrained` names the parameters that hold starting weights."""
        self.network = network
        self._device = network.classifier.weight.device
        self._teacher_weight = recipe.teacher_weight
        self._teacher_features = teacher_features
        self._frozen = _layers_before(network, recipe.first_trained_layer).requires_grad_(False)
        self._projection: nn.Module = nn.Identity()
        if teacher_features is not None:
            self._teacher_features = teacher_features.to(self._device)
            self._projection = nn.Linear(network.classifier.in_features, teacher_features.shape[1])
        self._projection.to(self._device)
        named = [*network.named_parameters(), *self._projection.named_parameters()]
        self._optimizer = _optimizer(named, pretrained, recipe)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda step: _warm_cosine(step, steps)
        )
        self._scaler = torch.amp.GradScaler(
            self._device.type, enabled=training_dtype(self._device) == torch.float16
        )

    def steps(self, batches: Iterable[Iterable[Tensor]]) -> Iterator[Tensor]:
        """Trains on each batch of views and yields its loss."""
        self.network.train()
        self._frozen.eval()
        norms = [each for each in self.network.modules() if isinstance(each, nn.BatchNorm2d)]
        for batch in batches:
            # A plain mean at first, or a short run would end with its starting statistics mixed in.
            for norm in norms:
                norm.momentum = max(NORM_MOMENTUM, 1 / (self._schedule.last_epoch + 1))
            loss = self._loss(*(part.to(self._device, non_blocking=True) for part in batch))
            self._optimizer.zero_grad()
            self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "This overload of")  # From adabound.
                self._scaler.step(self._optimizer)
            self._scaler.update()
            self._schedule.step()
            yield loss.detach()

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._stateful().items()}
        return {**parts, "teacher_features": self._teacher_features}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # AdaBound keeps its base rates outside its state; building it anew has set them.
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])

    def _stateful(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "projection": self._projection,
            "optimizer": self._optimizer,
            "schedule": self._schedule,
            "scaler": self._scaler,
        }

    def _loss(self, pixels: Tensor, targets: Tensor, photos: Tensor, reframed: Tensor) -> Tensor:
        with mixed_precision(self._device):
            features = self.network.feature_map(pixels)
        pooled = features.mean(dim=(2, 3), dtype=torch.float32)
        loss = nn.functional.cross_entropy(
            self.network.classifier(pooled), targets, label_smoothing=LABEL_SMOOTHING
        )
        if self._teacher_features is not None:
            likeness = torch.cosine_similarity(
                self._projection(pooled), self._teacher_features[photos]
            )
            loss = loss + self._teacher_weight * ((1 - likeness) * ~reframed).mean()
        return loss


def _layers_before(network: Network, layer: str | None) -> nn.Sequential:
    names = [name for name, _ in network.features.named_children()]
    return nn.Sequential(*list(network.features)[: names.index(layer) if layer else 0])


def _warm_cosine(step: int, steps: int) -> float:
    warm_up = min(1, (step + 1) / (WARM_UP_SHARE * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2


def _optimizer(
    named: list[tuple[str, nn.Parameter]], pretrained: set[str], recipe: Recipe
) -> torch.optim.Optimizer:
    rate = recipe.learning_rate
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in named:
        if parameter.requires_grad:
            boost = NEW_LAYER_BOOST if pretrained and name not in pretrained else 1
            decay = recipe.weight_decay if parameter.ndim > 1 else 0
            groups.setdefault((rate * boost, decay), []).append(parameter)
    settings = [
        {"params": parameters, "lr": lr, "weight_decay": decay}
        for (lr, decay), parameters in groups.items()
    ]
    if recipe.optimizer == "adabound":
        adabound: torch.optim.Optimizer = AdaBound(
            settings, rate, final_lr=rate * ADABOUND_FINAL_RATIO
        )
        return adabound
    return torch.optim.AdamW(settings, fused=True)
