import re
import sys
from argparse import Namespace
from dataclasses import replace

from models.card import NAME_PATTERN
from models.errors import RiceleafError
from riceleaf.tables import print_table
from training.recipes import named_recipe
from training.run import Run, train


def run(arguments: Namespace) -> int:
    recipe = named_recipe(arguments.recipe, arguments.arch)
    recipe = replace(recipe, epochs=arguments.epochs or recipe.epochs, seed=arguments.seed)
    name = arguments.name or arguments.arch
    if not re.fullmatch(NAME_PATTERN, name):
        raise RiceleafError("--name goes into URLs: use up to 64 letters, digits, '.', '_' or '-'.")
    card = train(
        Run(
            arguments.data,
            arguments.out,
            arguments.arch,
            name,
            recipe,
            arguments.device,
            tuple(arguments.credit),
            arguments.skip_unreadable,
        )
    )
    splits = card.metrics
    print_table(
        ["", *(f"{split} ({card.data.photos[split]} photos)" for split in splits)],
        [[figure, *(splits[split][figure] for split in splits)] for figure in splits["val"]],
    )
    if not splits["val"]["answered"]:
        print(
            "The model is not right often enough to diagnose, so it will answer 'uncertain'. "
            "Add photos, or train for more epochs.",
            file=sys.stderr,
        )
    print(f"\nServe it with: riceleaf serve --models {arguments.out}")
    return 0
