"""The optimizers by name, and the schedule of their learning rate."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from adabound import AdaBound
from timm.optim import muon
from torch import nn, optim

from riceleaf.models.errors import RiceleafError
from riceleaf.models.networks.dense import Network
from riceleaf.training.fit.precision import training_dtype
from riceleaf.training.recipes import Recipe

Rates = defaultdict[nn.Parameter, float]

WARM_UP_SHARE = 0.05
# The SGD rate that AdaBound's bounds close in on, for each unit of its first rate.
ADABOUND_FINAL_RATIO = 200


def _adabound(groups: list[dict[str, Any]], lr: float) -> optim.Optimizer:
    adabound: optim.Optimizer = AdaBound(groups, lr, final_lr=lr * ADABOUND_FINAL_RATIO)
    return adabound


class _Muon(muon.Muon):
    """timm's has no setting for its bf16, and emulating that takes as long as the network does."""

    def step(self, closure: Any = None) -> Any:
        native = training_dtype(self.param_groups[0]["params"][0].device) == torch.bfloat16
        dtype = torch.bfloat16 if native else torch.float32
        orthogonalise = partial(muon.zeropower_via_newtonschulz, dtype=dtype)
        with patch.object(muon, "zeropower_via_newtonschulz", orthogonalise):
            return super().step(closure)  # type: ignore[no-untyped-call]


OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adabound": _adabound,
    "adadelta": partial(optim.Adadelta, foreach=True),
    "adagrad": partial(optim.Adagrad, foreach=True),
    "adam": partial(optim.Adam, fused=True),
    "adamw": partial(optim.AdamW, fused=True),
    "muon": _Muon,
    "sgd": partial(optim.SGD, momentum=0.9, foreach=True),
}


def check_optimizer(name: str) -> None:
    if name not in OPTIMIZERS:
        raise RiceleafError(f"Unknown optimizer {name!r}. Choose one of: {', '.join(OPTIMIZERS)}.")


def learning_rates(
    network: Network, stages: Sequence[str], pretrained: set[str], recipe: Recipe
) -> Rates:
    """Each parameter's multiple of the recipe's rate. A frozen one's is 0."""
    boost = recipe.new_layer_boost if pretrained else 1
    rates: Rates = defaultdict(lambda: boost)
    layer_stages, stage = {}, len(stages) - 1
    for layer, _ in network.features.named_children():
        layer_stages[layer] = stage = stages.index(layer) if layer in stages else stage
    for name, parameter in network.named_parameters():
        stage = layer_stages.get(name.split(".")[1], len(stages) - 1)
        if pretrained and 0 <= stage < recipe.frozen_stages:
            rates[parameter] = 0
        elif name in pretrained:
            rates[parameter] = recipe.stage_decay ** (len(stages) - 1 - stage)
    return rates


def build_optimizer(
    parameters: Iterable[nn.Parameter], rates: Rates, recipe: Recipe
) -> optim.Optimizer:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in parameters:
        if parameter.requires_grad:
            decay = recipe.weight_decay if parameter.ndim > 1 else 0
            rate = recipe.learning_rate * rates[parameter]
            groups.setdefault((rate, decay), []).append(parameter)
    settings = [
        {"params": members, "lr": lr, "weight_decay": decay}
        for (lr, decay), members in groups.items()
    ]
    return OPTIMIZERS[recipe.optimizer](settings, lr=recipe.learning_rate)


def warm_cosine(step: int, steps: int) -> float:
    warm_up = min(1, (step + 1) / (WARM_UP_SHARE * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2
