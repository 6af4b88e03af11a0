"""How each network is trained."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from riceleaf.models.errors import RiceleafError
from riceleaf.models.networks.registry import architecture_named

RECIPES = ("field", "quick", "ricedra-paper", "abse-paper")


@dataclass(frozen=True)
class Recipe:
    optimizer: str
    learning_rate: float
    epochs: int
    batch_size: int
    weight_decay: float = 0
    augmentation: Literal["field", "ricedra-paper", "abse-paper"] = "field"
    label_smoothing: float = 0
    gradient_limit: float | None = None  # On the norm of all gradients together.
    starting_weights: str | None = None  # A Hugging Face repository.
    new_layer_boost: float = 1  # Layers without starting weights learn this much faster.
    frozen_stages: int = 0  # The first ones keep their starting weights.
    stage_decay: float = 1  # Each stage learns this much as fast as the next.
    learned_share: float = 1  # Of each starting weight's change, this much is kept in the end.
    teacher: str | None = None  # A bundle whose answers and features the network learns.
    side: int = 224
    small_share: float = 0  # This much of the run, at its start, sees smaller and faster views.
    most_wrong: float = 0.05  # Of its diagnoses. It sets the threshold.
    split_by_scene: bool = True
    seed: int = 0

    @property
    def follows_a_paper(self) -> bool:
        return self.augmentation != "field"


_FOUNDATION = Recipe(
    "adamw",
    5e-5,
    epochs=9,
    batch_size=16,
    weight_decay=0.05,
    label_smoothing=0.1,
    gradient_limit=1,
    new_layer_boost=10,
    frozen_stages=6,
    stage_decay=0.85,
    learned_share=0.7,
    small_share=0.65,
)
_student = partial(Recipe, weight_decay=0.05, teacher="rice-vit", small_share=0.7, most_wrong=0.06)
_LARGE = _student("adamw", 3e-4, epochs=15, batch_size=16, new_layer_boost=5, frozen_stages=1)
_SMALL = _student("muon", 3e-3, epochs=56, batch_size=32)
_FIELD = {"foundation": _FOUNDATION, "large": _LARGE, "small": _SMALL}
_QUICK = {
    "foundation": replace(_FOUNDATION, epochs=3, frozen_stages=9, learned_share=1),
    "large": replace(_LARGE, epochs=3, frozen_stages=2, teacher=None, small_share=0),
    "small": replace(_SMALL, epochs=10, label_smoothing=0.05, teacher=None, small_share=0),
}
_RICEDRA_PAPER = Recipe(
    "adagrad",
    0.01,
    epochs=30,
    batch_size=32,
    augmentation="ricedra-paper",
    split_by_scene=False,
)
_ABSE_PAPER = replace(
    _RICEDRA_PAPER, optimizer="adabound", learning_rate=1e-3, epochs=50, augmentation="abse-paper"
)


def named_recipe(name: str, architecture: str) -> Recipe:
    record = architecture_named(architecture)
    if name not in RECIPES:
        raise RiceleafError(f"Unknown recipe {name!r}. Choose one of: {', '.join(RECIPES)}.")
    if name == "abse-paper":  # That paper starts every network from random weights.
        return replace(_ABSE_PAPER, side=record.side)
    recipes = {"field": _FIELD[record.recipe], "quick": _QUICK[record.recipe]}
    recipe = recipes.get(name, _RICEDRA_PAPER)
    return replace(recipe, starting_weights=record.starting_weights, side=record.side)
