"""Every row of the papers' accuracy tables, with the figure that they print."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from riceleaf.training.recipes import Recipe, named_recipe

SPLIT_METHODS = ("paper", "scene")


class Budget(NamedTuple):
    epochs: int
    side: int


@dataclass(frozen=True)
class Experiment:
    paper: str  # "ricedra" or "abse"
    architecture: str
    optimizer: str
    learning_rate: float
    sees_cut_outs: bool = False  # Some training photos have their background removed.

    def name(self, split: str) -> str:
        network = self.architecture + "-with-cut-outs" * self.sees_cut_outs
        return f"{self.paper}/{network}/{self.optimizer}-{self.learning_rate}/{split}"

    def recipe(self) -> Recipe:
        recipe = named_recipe(f"{self.paper}-paper", self.architecture)
        return replace(recipe, optimizer=self.optimizer, learning_rate=self.learning_rate)

    def tests(self) -> list[str]:
        """The test sets that some table shows for it."""
        rows = (row for rows in TABLES.values() for row in rows if row.experiment == self)
        return list({test: None for row in rows for test in row.published})


@dataclass(frozen=True)
class Row:
    title: str
    experiment: Experiment
    published: Mapping[str, float | None]  # Accuracy in percent, by test set.


def _ricedra(
    title: str,
    architecture: str,
    optimizer: str = "adagrad",
    rate: float = 0.01,
    **sets: float | None,
) -> Row:
    return Row(title, Experiment("ricedra", architecture, optimizer, rate), sets)


def _abse(title: str, architecture: str, optimizer: str, test: float) -> Row:
    return Row(title, Experiment("abse", architecture, optimizer, 0.001), {"test": test})


_SWEEP_RATES = (0.1, 0.05, 0.01, 0.005, 0.001)
_SWEEP = {
    "sgd": (98.11, 98.90, 99.23, 98.56, 98.88),
    "adam": (97.97, 98.85, 99.53, 99.55, 99.66),
    "adagrad": (95.25, 97.26, 99.71, 99.68, 99.21),
    "adadelta": (85.44, 87.82, 99.65, 85.32, 90.56),
}

TABLES = {
    "RiceDRA-Net against other networks": [
        _ricedra("RiceDRA-Net", "ricedra-net", CBG=97.86, SBG=99.71),
        _ricedra("DenseNet-121", "densenet-121", CBG=92.52, SBG=97.86),
        _ricedra("RiceDRA-Net, 7x7 kernel", "ricedra-net-7x7", CBG=None, SBG=99.49),
        _ricedra("ResNet-101", "resnet-101", CBG=90.10, SBG=97.63),
        _ricedra("MobileNet", "mobilenet-v2", CBG=85.49, SBG=94.65),
        _ricedra("VGG-19", "vgg-19", CBG=84.20, SBG=93.36),
        _ricedra("AlexNet", "alexnet", CBG=75.88, SBG=84.37),
    ],
    "Single backgrounds": [
        Row(
            title + ", trained on cut-outs too" * cut_outs,
            Experiment("ricedra", architecture, "adagrad", 0.01, cut_outs),
            {"CBG": None, "SBG": None, "SBG on white": None},
        )
        for cut_outs in (False, True)
        for title, architecture in (
            ("RiceDRA-Net", "ricedra-net"),
            ("DenseNet-121", "densenet-121"),
        )
    ],
    "RiceDRA-Net by optimizer and learning rate": [
        _ricedra(f"{optimizer} at {rate}", "ricedra-net", optimizer, rate, CBG=None, SBG=figure)
        for optimizer, figures in _SWEEP.items()
        for rate, figure in zip(_SWEEP_RATES, figures, strict=True)
    ],
    "AB-SE-DenseNet's ablation": [
        _abse("DenseNet", "small-densenet", "adam", 85.6),
        _abse("SE-DenseNet-1", "ab-se-densenet-1", "adam", 92.14),
        _abse("SE-DenseNet-2", "ab-se-densenet-2", "adam", 94.04),
        _abse("SE-DenseNet-3", "ab-se-densenet", "adam", 95.59),
        _abse("AB-SE-DenseNet-1", "ab-se-densenet-1", "adabound", 94.4),
        _abse("AB-SE-DenseNet-2", "ab-se-densenet-2", "adabound", 98.57),
        _abse("AB-SE-DenseNet-3", "ab-se-densenet", "adabound", 99.4),
    ],
    "AB-SE-DenseNet against other attention and other networks": [
        _abse("AB-ECA-DenseNet", "eca-densenet", "adabound", 99.2),
        _abse("AB-CBAM-DenseNet", "cbam-densenet", "adabound", 99.8),
        _abse("ResNet-50", "resnet-50", "adam", 85.83),
        _abse("VGG-19", "vgg-19", "adam", 68.57),
        _abse("ViT", "vit", "adam", 97.26),
    ],
}
EXPERIMENTS = list({row.experiment: None for rows in TABLES.values() for row in rows})
