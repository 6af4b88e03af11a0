import sys
import tempfile
from argparse import Namespace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from riceleaf.models.errors import RiceleafError
from riceleaf.service.settings import ModelSettings
from riceleaf.training.fit.processes import joined
from riceleaf.training.papers.experiments import EXPERIMENTS, SPLIT_METHODS, Budget
from riceleaf.training.papers.results import PaperData, claim_results, result_file, run_experiment
from riceleaf.training.papers.tables import tables

TABLES_FILE = "tables.md"


def run(arguments: Namespace) -> int:
    out: Path = arguments.out
    sources = {paper: data for paper in ("ricedra", "abse") if (data := getattr(arguments, paper))}
    if not sources:
        raise RiceleafError("Give a paper's photos with --ricedra, --abse or both.")
    runs = [
        (each, split) for each in EXPERIMENTS if each.paper in sources for split in SPLIT_METHODS
    ]
    names = [experiment.name(split) for experiment, split in runs]
    for pattern in arguments.only:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise RiceleafError("\n".join([f"No run is named {pattern!r}. The runs are:", *names]))
    out.mkdir(parents=True, exist_ok=True)
    with (
        joined(ModelSettings.given(vars(arguments)).device) as processes,
        tempfile.TemporaryDirectory(prefix=".small-copies-", dir=out) as copies,
    ):
        for paper, data in sources.items():
            processes.from_leader(partial(claim_results, data, out / paper))
        read: dict[str, PaperData] = {}
        for (experiment, split), name in zip(runs, names, strict=True):
            paper, recipe = experiment.paper, experiment.recipe()
            budget = Budget(arguments.epochs or recipe.epochs, arguments.side or recipe.side)
            chosen = any(fnmatchcase(name, pattern) for pattern in arguments.only or ["*"])
            done = result_file(out, experiment, split, budget).exists
            if not chosen or processes.from_leader(done):
                continue
            if paper not in read:
                reading = partial(
                    PaperData, sources[paper], Path(copies) / paper, out, processes.device
                )
                read[paper] = processes.from_leader(reading)
            print(f"{name}, {budget.epochs} epochs at {budget.side} px", file=sys.stderr)
            run_experiment(experiment, split, budget, read[paper], out, processes)
            processes.from_leader(partial(_write_tables, out))
        if processes.leads:
            print(_write_tables(out))
    return 0


def _write_tables(out: Path) -> str:
    (out / TABLES_FILE).write_text(text := tables(out), encoding="utf-8")
    return text
