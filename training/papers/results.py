"""Runs the papers' experiments. Each result is a file, so a stopped command goes on from there."""

import json
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from riceleaf.models.bundle import sha256
from riceleaf.models.errors import RiceleafError
from riceleaf.models.files import replaced_whole
from riceleaf.models.networks.dense import Network
from riceleaf.training.data.dataset import Sample, output_labels, read_dataset
from riceleaf.training.data.preparation import (
    TrainingPhoto,
    data_hash,
    prepare,
    relabelled,
    with_scenes,
)
from riceleaf.training.data.splits import assign_splits
from riceleaf.training.evaluate.figures import Evaluation, Outcome
from riceleaf.training.fit.checkpoint import Checkpoint
from riceleaf.training.fit.epochs import fit
from riceleaf.training.fit.plan import Plan
from riceleaf.training.fit.pretrained import download
from riceleaf.training.fit.processes import Processes
from riceleaf.training.fit.scoring import score
from riceleaf.training.papers.experiments import Budget, Experiment
from riceleaf.training.papers.single_background import CutOuts

_COLOURS = {"SBG": "black", "SBG on white": "white"}
_PHOTOS_PER_CUT_OUT = 8


class PaperData:
    """One paper's photos, split as it splits them and by scene."""

    def __init__(self, data: Path, copies: Path, out: Path, device: torch.device) -> None:
        photos = with_scenes(prepare(read_dataset(data), copies, skip_unreadable=False))
        # With no split stated, photos are drawn one by one, as the papers drew them.
        singles = [replace(photo.sample, group=str(n)) for n, photo in enumerate(photos)]
        stated = [sample.split for sample in singles]
        by_scene = assign_splits([replace(photo.sample, split="") for photo in photos], seed=0)
        splits = {
            "paper": stated if all(stated) else assign_splits(singles, seed=0),
            # Nothing is calibrated here, and a test of few scenes needs all that are held out.
            "scene": [split.replace("val", "test") for split in by_scene],
        }
        self.photos = {
            name: [
                relabelled(photo, split=split) for photo, split in zip(photos, each, strict=True)
            ]
            for name, each in splits.items()
        }
        self._copies = copies
        as_published = self.photos["paper"]
        folder = out / f"cut-outs-{data_hash(as_published)[:8]}"
        self._cut_outs = CutOuts([photo.sample for photo in as_published], folder, device)

    def test_set(self, name: str, split: str) -> list[Sample]:
        samples = [photo.sample for photo in self.photos[split] if photo.sample.split == "test"]
        return self._cut_outs.of(samples, _COLOURS[name]) if name in _COLOURS else samples

    def with_cut_outs(self, split: str) -> list[TrainingPhoto]:
        photos = list(self.photos[split])
        training = [n for n, photo in enumerate(photos) if photo.sample.split == "train"]
        chosen = training[::_PHOTOS_PER_CUT_OUT]
        cut_outs = self._cut_outs.of([photos[n].sample for n in chosen], "black")
        copies = prepare(cut_outs, self._copies / split, skip_unreadable=False)
        for index, copy in zip(chosen, copies, strict=True):
            photos[index] = copy
        return photos


def claim_results(data: Path, folder: Path) -> None:
    """Results from other photos must not be taken for finished runs on these."""
    listing = [(each.path.name, each.label, each.split, each.group) for each in read_dataset(data)]
    record, digest = folder / "data.sha256", sha256(repr(listing).encode())
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        record.write_text(digest)
    if record.read_text() != digest:
        raise RiceleafError(f"{folder} holds results for other photos. Choose another --out.")


def run_experiment(
    experiment: Experiment,
    split: str,
    budget: Budget,
    data: PaperData,
    out: Path,
    processes: Processes,
) -> None:
    photos = data.photos[split]
    if experiment.sees_cut_outs:
        photos = processes.from_leader(lambda: data.with_cut_outs(split))
    recipe = replace(experiment.recipe(), epochs=budget.epochs, side=budget.side)
    if not processes.from_leader(lambda: _can_be_downloaded(recipe.starting_weights)):
        recipe = replace(recipe, starting_weights=None)
    plan = Plan(experiment.architecture, recipe, output_labels([p.sample for p in photos]), photos)
    result = result_file(out, experiment, split, budget)
    work = result.with_suffix(".partial")
    network, history = fit(plan, processes, Checkpoint(work, plan.identity(processes.count)))
    if not processes.leads:
        return
    tests = {name: data.test_set(name, split) for name in experiment.tests()}
    figures = {
        **budget._asdict(),
        "starting_weights": recipe.starting_weights,
        "accuracy": {name: _accuracy(network, plan, samples) for name, samples in tests.items()},
        "data_sha256": data_hash(photos),
        "history": [epoch.model_dump() for epoch in history],
    }
    with replaced_whole(result) as file:
        json.dump(figures, file, indent=1)
    shutil.rmtree(work)


def _can_be_downloaded(weights: str | None) -> bool:
    try:
        return bool(weights and download(weights))
    except RiceleafError as error:
        print(f"{error} This run starts from random weights, as its row says.", file=sys.stderr)
        return False


def result_file(out: Path, experiment: Experiment, split: str, budget: Budget) -> Path:
    return out / f"{experiment.name(split)}-{budget.epochs}-epochs-{budget.side}-px.json"


def finished(out: Path, experiment: Experiment, split: str) -> Iterable[dict[str, Any]]:
    """Its results so far, one for each budget."""
    paths = out.glob(f"{experiment.name(split)}-*-px.json")
    return (json.loads(path.read_text()) for path in paths)


def _accuracy(network: Network, plan: Plan, samples: list[Sample]) -> object:
    scores = score(network, samples, plan.recipe.side, "Testing")
    outcomes = [Outcome(plan.labels[each.logits.argmax()], 1, True) for each in scores]
    return Evaluation(samples, outcomes).overall()["accuracy"]
