"""Refits a finished network's last layer to new photos, while it keeps its old answers.

The photos that it first learned from are not at hand. Their kept features stand in for them.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from riceleaf.models.scores import Floats

NEW_PHOTOS_SHARE = 0.3
LABEL_SMOOTHING = 0.02
PULL = 3e-5  # Toward the old weights, for features of unit spread.


class Head(NamedTuple):
    outputs: list[str]
    weight: Floats  # [outputs, channels]
    bias: Floats

    def logits(self, features: Floats) -> Floats:
        return features @ self.weight.T + self.bias


def refit(
    old: Head,
    kept: Floats,
    features: Floats,
    labels: Sequence[str],
    outputs: list[str],
    temperature: float,
) -> Head:
    """`outputs` are the old ones and any new classes. Each new label weighs alike."""
    known = [outputs.index(name) for name in old.outputs]
    centre = kept.mean(axis=0)
    spread = float(np.square(kept - centre).sum(axis=1).mean()) ** 0.5
    rows = np.concatenate([kept, features])
    inputs = torch.from_numpy((rows - centre) / spread)
    # A new class starts out as the least likely one, and is lifted only where its photos lie.
    before = torch.from_numpy(old.logits(centre) / temperature)
    weight, bias = torch.zeros(len(outputs), len(centre)), before.min().repeat(len(outputs))
    weight[known], bias[known] = torch.from_numpy(old.weight) * spread / temperature, before

    targets = torch.zeros(len(rows), len(outputs))
    targets[: len(kept), known] = torch.from_numpy(old.logits(kept) / temperature).softmax(dim=1)
    targets[len(kept) :] = LABEL_SMOOTHING / len(outputs)
    targets[range(len(kept), len(rows)), [outputs.index(x) for x in labels]] += 1 - LABEL_SMOOTHING
    counts = Counter(labels)
    shares = [(1 - NEW_PHOTOS_SHARE) / len(kept)] * len(kept)
    shares += [NEW_PHOTOS_SHARE / (len(counts) * counts[label]) for label in labels]
    weighed = targets * torch.tensor(shares)[:, None]

    change, shift = (torch.zeros_like(each, requires_grad=True) for each in (weight, bias))
    optimizer = torch.optim.LBFGS([change, shift], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = nn.functional.linear(inputs, weight + change, bias + shift)
        total = PULL * change.square().sum() - (weighed * logits.log_softmax(dim=1)).sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    fitted = ((weight + change) * temperature / spread).detach().half().float().numpy()
    return Head(outputs, fitted, ((bias + shift) * temperature).detach().numpy() - fitted @ centre)
