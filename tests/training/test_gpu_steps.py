from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch

from riceleaf.models.networks.registry import build_network
from riceleaf.training.fit.objective import Objective
from riceleaf.training.fit.processes import Processes
from riceleaf.training.fit.trainer import Trainer
from riceleaf.training.recipes import named_recipe

pytestmark = pytest.mark.gpu


def batches(sides):
    """Two classes, a reddish and a greenish one, with a fifth of the labels wrong."""
    random = torch.Generator().manual_seed(0)
    for side in sides:
        classes = torch.randint(2, (16,), generator=random)
        pixels = torch.randint(150, (16, side, side, 3), generator=random, dtype=torch.uint8)
        pixels[range(16), ..., classes] += 60
        labels = classes ^ (torch.rand(16, generator=random) < 0.2)
        yield pixels, torch.eye(2)[labels], torch.arange(16)


@pytest.mark.parametrize(
    ("architecture", "sides"), [("rice-vit", (56, 84)), ("ab-se-densenet", (64, 96))]
)
def test_replayed_steps_learn_as_plain_ones_do(architecture, sides):
    recipe = replace(named_recipe("field", architecture), optimizer="adamw", learning_rate=3e-4)
    losses = []
    for replayed in (True, False):
        torch.manual_seed(0)
        objective = Objective(build_network(architecture, 2), recipe)
        gpu = Processes(torch.device("cuda"))
        trainer = Trainer(objective, defaultdict(lambda: 1), recipe, 40, gpu)
        if not replayed:
            trainer._replay = None
        results = list(trainer.steps(batches([sides[0]] * 20 + [sides[1]] * 20)))
        losses.append(torch.stack(results)[:, 0].cpu().numpy())
    assert losses[0][20:].mean() < 0.65  # Chance is 0.69.
    assert losses[0][10:].std() > 0.05  # So a replay of a stale batch would show.
    assert np.abs(losses[0] - losses[1]).mean() < 0.02
