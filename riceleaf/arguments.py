"""The commands, their flags and their help."""

import argparse
import os
from pathlib import Path
from typing import NoReturn

from models.errors import RiceleafError
from models.release import VERSION


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RiceleafError(f"{message}. See '{self.prog} --help'.")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _natural(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _from_variable(
    command: argparse.ArgumentParser, name: str, choices: tuple[str, ...], purpose: str
) -> None:
    variable = f"RICELEAF_{name.upper()}"

    def chosen(text: str) -> str:
        # argparse checks `choices` only on the command line, and this checks the variable too.
        if text not in choices:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    command.add_argument(
        f"--{name}",
        type=chosen,
        choices=choices,
        default=os.environ.get(variable) or "auto",
        help=f"{purpose} [{variable}]",
    )


def _add_device(command: argparse.ArgumentParser) -> None:
    _from_variable(command, "device", ("auto", "cpu", "cuda"), "auto takes a GPU if there is one")


def _add_engine(command: argparse.ArgumentParser) -> None:
    _add_device(command)
    _from_variable(
        command, "engine", ("auto", "openvino", "torch"), "auto is torch on a GPU, else OpenVINO"
    )
    _from_variable(
        command, "precision", ("auto", "fp32"), "auto is half precision where the hardware has it"
    )


def _add_models(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--models",
        type=Path,
        metavar="DIR",
        default=os.environ.get("RICELEAF_MODELS") or None,
        help="a bundle or a folder of bundles, in place of the shipped ones [RICELEAF_MODELS]",
    )
    _add_engine(command)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="riceleaf",
        description="Names the disease in a photo of rice.",
        epilog="example: riceleaf predict leaf.jpg",
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"example:\n  riceleaf {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    serve = command("serve", "serve the models over HTTP", "--port 8080")
    serve.add_argument("--host", help="default 127.0.0.1 [RICELEAF_HOST]")
    serve.add_argument("--port", type=int, help="default 8000 [RICELEAF_PORT]")
    _add_models(serve)

    predict = command(
        "predict", "answer photos and folders, with no server", "survey/ --format csv > survey.csv"
    )
    predict.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    predict.add_argument("--model", metavar="NAME", help="default ricedra-net")
    predict.add_argument("--format", choices=("table", "json", "csv"), default="table")
    predict.add_argument("--heatmaps", type=Path, metavar="DIR", help="a new folder for heat maps")
    predict.add_argument(
        "--combine", action="store_true", help="the photos show one plant: give one answer"
    )
    _add_models(predict)

    data_help = "a folder per class, or a CSV manifest with the columns path and label"
    train = command(
        "train", "train a model into a bundle", "photos/ --arch ricedra-net --out my-model"
    )
    train.add_argument("data", type=Path, metavar="DATA", help=data_help)
    train.add_argument(
        "--arch",
        required=True,
        metavar="NAME",
        help="ricedra-net or ab-se-densenet; an unknown name lists the variants",
    )
    train.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    train.add_argument("--recipe", default="field", metavar="NAME", help="field (default) or quick")
    train.add_argument("--epochs", type=_positive, metavar="N", help="in place of the recipe's")
    train.add_argument("--seed", type=_natural, default=0, metavar="N")
    train.add_argument("--name", help="the name it is served under; default: the architecture")
    train.add_argument(
        "--credit", action="append", default=[], metavar="TEXT", help="whose photos; may repeat"
    )
    train.add_argument(
        "--skip-unreadable", action="store_true", help="name unreadable files and go on"
    )
    _add_device(train)

    evaluate = command("evaluate", "measure a model on labelled photos", "my-model photos.csv")
    evaluate.add_argument("bundle", metavar="BUNDLE", help="a folder, or a shipped model's name")
    evaluate.add_argument("data", type=Path, metavar="DATA", help=data_help)
    evaluate.add_argument(
        "--split",
        choices=("train", "val", "test", "all"),
        help="default: test, or all where the data states no splits",
    )
    evaluate.add_argument("--format", choices=("table", "json"), default="table")
    _add_engine(evaluate)

    benchmark = command("benchmark", "time one image, cold and warm", "--photo leaf.jpg")
    benchmark.add_argument("--photo", type=Path, help="default: a drawn 640x480 JPEG")
    benchmark.add_argument("--runs", type=_positive, default=200, metavar="N")
    benchmark.add_argument(
        "--baselines", action="store_true", help="also time the paper's baselines (needs torch)"
    )
    benchmark.add_argument("--format", choices=("table", "json"), default="table")
    _add_models(benchmark)
    return parser
