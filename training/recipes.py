"""How each network is trained."""

from dataclasses import dataclass, replace
from typing import Literal

from models.errors import RiceleafError
from models.networks import check_architecture


@dataclass(frozen=True)
class Recipe:
    optimizer: Literal["adamw", "adabound"]
    learning_rate: float
    weight_decay: float
    epochs: int
    batch_size: int
    starting_weights: str | None = None  # A Hugging Face repository.
    first_trained_layer: str | None = None  # The layers before it keep their starting weights.
    teacher: str | None = None  # A timm transformer whose features the network learns to predict.
    teacher_weight: float = 3.0
    side: int = 224
    small_share: float = 0  # This much of the run, at its start, sees smaller and faster views.
    seed: int = 0


_TEACHER = "vit_small_patch14_dinov2.lvd142m"
_RICEDRA = Recipe(
    optimizer="adamw",
    learning_rate=3e-4,
    weight_decay=0.05,
    epochs=13,
    small_share=0.55,
    batch_size=16,
    starting_weights="timm/densenet121.tv_in1k",
    first_trained_layer="attention1",
    teacher=_TEACHER,
)
_SE_DENSENET = Recipe(
    optimizer="adabound",
    learning_rate=2e-3,
    weight_decay=2e-4,
    epochs=40,
    small_share=0.7,
    batch_size=32,
    teacher=_TEACHER,
)


def named_recipe(name: str, architecture: str) -> Recipe:
    """`field` made the shipped models. `quick` is a first look, with no teacher to download."""
    check_architecture(architecture)
    if architecture == "ricedra-net":
        field = _RICEDRA
        quick = replace(
            field, teacher=None, epochs=3, small_share=0, first_trained_layer="attention2"
        )
    else:
        field = _SE_DENSENET
        quick = replace(field, teacher=None, epochs=10, small_share=0)
    recipes = {"field": field, "quick": quick}
    if name not in recipes:
        raise RiceleafError(f"Unknown recipe {name!r}. Choose one of: {', '.join(recipes)}.")
    return recipes[name]
