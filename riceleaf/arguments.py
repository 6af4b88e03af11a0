"""The commands, their flags and their help."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, get_args

from riceleaf.models.errors import RiceleafError
from riceleaf.models.release import VERSION
from riceleaf.service.choices import Device, EngineName, Precision

NewCommand = Callable[[str, str, str], argparse.ArgumentParser]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RiceleafError(f"{message}. See '{self.prog} --help'.")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _natural(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _add_choice(command: argparse.ArgumentParser, name: str, kind: object, purpose: str) -> None:
    variable = f"RICELEAF_{name.upper()}"
    command.add_argument(f"--{name}", choices=get_args(kind), help=f"{purpose} [{variable}]")


def _add_device(command: argparse.ArgumentParser) -> None:
    _add_choice(command, "device", Device, "auto takes a GPU if there is one")


def _add_engine(command: argparse.ArgumentParser) -> None:
    _add_device(command)
    _add_choice(command, "engine", EngineName, "auto is torch on a GPU, else OpenVINO")
    _add_choice(
        command, "precision", Precision, "auto is int8 or half precision, where that is safe"
    )


def _add_models(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--models",
        type=Path,
        action="append",
        metavar="DIR",
        help="a bundle, a folder of bundles or a shipped model's name; may repeat, and the first "
        "is the default; default: all the shipped ones [RICELEAF_MODELS]",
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
    serve.add_argument(
        "--workers",
        type=_positive,
        metavar="N",
        help="processes for HTTP and decoding; default: by the cores [RICELEAF_WORKERS]",
    )
    _add_models(serve)

    predict = command(
        "predict", "answer photos and folders, with no server", "photos/ --format csv > answers.csv"
    )
    predict.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    predict.add_argument("--model", metavar="NAME", help="default rice-vit")
    predict.add_argument("--format", choices=("table", "json", "csv"), default="table")
    predict.add_argument("--heatmaps", type=Path, metavar="DIR", help="a new folder for heat maps")
    predict.add_argument(
        "--combine", action="store_true", help="the photos show one plant: give one answer"
    )
    _add_models(predict)

    survey = command(
        "survey", "turn folders of photos into a disease survey", "district/ --out district-survey"
    )
    survey.add_argument("folder", type=Path, metavar="DIR", help="such as village/plot/photo.jpg")
    survey.add_argument(
        "--out", type=Path, required=True, help="a new folder, or that of an earlier run"
    )
    survey.add_argument("--model", metavar="NAME", help="default rice-vit")
    _add_models(survey)

    _add_training_commands(command)
    _add_measuring_commands(command)

    benchmark = command("benchmark", "time one image, cold and warm", "--photo leaf.jpg")
    benchmark.add_argument("--photo", type=Path, help="default: a drawn 640x480 JPEG")
    benchmark.add_argument("--runs", type=_positive, default=200, metavar="N")
    benchmark.add_argument(
        "--baselines", action="store_true", help="also time the paper's baselines (needs torch)"
    )
    benchmark.add_argument("--format", choices=("table", "json"), default="table")
    _add_models(benchmark)
    return parser


def _add_data(command: argparse.ArgumentParser) -> None:
    purpose = "a folder per class, or a CSV manifest with the columns path and label"
    command.add_argument("data", type=Path, metavar="DATA", help=purpose)


def _add_bundle(command: argparse.ArgumentParser) -> None:
    command.add_argument("bundle", metavar="BUNDLE", help="a folder, or a shipped model's name")


def _add_split(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--split",
        choices=("train", "val", "test", "all"),
        help="default: test, or all where the data is not divided",
    )


def _add_training_commands(command: NewCommand) -> None:
    audit = command("audit", "find what is wrong with a data set", "photos/")
    _add_data(audit)
    audit.add_argument("--format", choices=("table", "json"), default="table")

    train = command(
        "train", "train a model into a bundle", "photos/ --from rice-vit --out my-model"
    )
    _add_data(train)
    train.add_argument("--arch", metavar="NAME", help="default rice-vit; an unknown name lists all")
    train.add_argument(
        "--from",
        dest="base",
        metavar="BUNDLE",
        help="fine-tune this folder or shipped model; with --recipe, train all of it",
    )
    train.add_argument(
        "--new-class",
        action="append",
        default=[],
        metavar="LABEL",
        help="with --from, add this label as a class; may repeat",
    )
    train.add_argument("--guide", type=Path, metavar="FILE.toml", help="what your classes mean")
    train.add_argument(
        "--calibrate-on",
        type=Path,
        metavar="DATA",
        help="photos of other farms, which set the thresholds with the validation split",
    )
    train.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    train.add_argument(
        "--recipe", metavar="NAME", help="field (default), quick, ricedra-paper or abse-paper"
    )
    overrides = train.add_argument_group("in place of the recipe's")
    overrides.add_argument("--epochs", type=_positive, metavar="N")
    overrides.add_argument(
        "--optimizer", metavar="NAME", help="adabound, adadelta, adagrad, adam, adamw, muon or sgd"
    )
    overrides.add_argument("--learning-rate", type=_rate, metavar="RATE")
    overrides.add_argument("--batch-size", type=_positive, metavar="N", help="for each process")
    overrides.add_argument("--seed", type=_natural, metavar="N")
    overrides.add_argument("--teacher", metavar="BUNDLE", help="also learn from this model")
    overrides.add_argument(
        "--keep-splits",
        action="store_true",
        help="do not look for scenes that cross splits",
    )
    train.add_argument("--name", help="the name it is served under; default: its folder's")
    train.add_argument(
        "--credit", action="append", default=[], metavar="TEXT", help="whose photos; may repeat"
    )
    train.add_argument(
        "--skip-unreadable", action="store_true", help="name unreadable files and go on"
    )
    _add_device(train)

    export = command("export", "write a model as ONNX, for phones", "my-model --out model.onnx")
    _add_bundle(export)
    export.add_argument("--out", type=Path, required=True, metavar="FILE")


def _add_measuring_commands(command: NewCommand) -> None:
    evaluate = command("evaluate", "measure a model on labelled photos", "my-model photos.csv")
    _add_bundle(evaluate)
    _add_data(evaluate)
    _add_split(evaluate)
    evaluate.add_argument("--format", choices=("table", "json"), default="table")
    evaluate.add_argument(
        "--report", type=Path, metavar="FILE.html", help="also write this page, and FILE.json"
    )
    evaluate.add_argument(
        "--include-trained", action="store_true", help="keep photos that the model was trained on"
    )
    _add_engine(evaluate)

    sbg = command("sbg", "copy a test set with its backgrounds removed", "photos.csv --out sbg")
    _add_data(sbg)
    _add_split(sbg)
    sbg.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    _add_device(sbg)

    reproduce = command(
        "reproduce",
        "run the papers' experiments and write their tables",
        "--ricedra sethy.csv --abse five-class.csv --out tables",
    )
    reproduce.add_argument("--ricedra", type=Path, metavar="DATA", help="RiceDRA-Net's photos")
    reproduce.add_argument("--abse", type=Path, metavar="DATA", help="AB-SE-DenseNet's photos")
    reproduce.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    reproduce.add_argument("--epochs", type=_positive, metavar="N", help="in place of the papers'")
    reproduce.add_argument(
        "--side",
        type=int,
        choices=range(64, 225, 16),
        metavar="PIXELS",
        help="in place of 224: a multiple of 16, from 64; 112 is a quarter of the work",
    )
    reproduce.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="PATTERN",
        help="runs to make, such as 'abse/*/adabound*'; may repeat; an unknown one lists all",
    )
    _add_device(reproduce)
