"""One training run, from a data set to a bundle."""

import math
import os
import shutil
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from models.card import Card, DataRecord
from models.cores import usable_cores
from models.errors import RiceleafError
from models.files import check_vacant
from models.labels import NO_CLASS_LABELS
from models.networks import build_network
from training.checkpoint import Checkpoint
from training.dataset import output_labels, read_dataset
from training.loop import Trainer
from training.packaging import package
from training.preparation import TrainingPhoto, data_hash, prepare
from training.pretrained import load_starting_weights
from training.recipes import Recipe
from training.splitting import assign_splits
from training.teacher import teacher_features
from training.views import Views

# A small data set still needs enough steps for its batch statistics to settle.
LEAST_STEPS_PER_EPOCH = 8


@dataclass(frozen=True)
class Run:
    data: Path
    out: Path
    architecture: str
    name: str
    recipe: Recipe
    device: str = "auto"
    credit: tuple[str, ...] = ()
    skip_unreadable: bool = False


def train(run: Run) -> Card:
    """Repeating a run that was stopped resumes it from its last finished epoch."""
    out = run.out.resolve()
    check_vacant(out)
    if os.path.ismount(out):
        raise RiceleafError(f"{out} is a mount point. Name a new folder inside it.")
    device = _device(run.device)
    work = out.with_name(f"{out.name}.partial")
    try:
        photos = _split_photos(run, work / "photos")
        samples = [photo.sample for photo in photos]
        data = DataRecord(
            sha256=data_hash(photos),
            photos=Counter(sample.split for sample in samples),
            credit=list(run.credit),
        )
        checkpoint = Checkpoint(work, repr((run.architecture, asdict(run.recipe), data.sha256)))
        training = [photo for photo in photos if photo.sample.split == "train"]
        trainer = _fit(run, training, output_labels(samples), device, checkpoint)
        card = package(
            trainer.network,
            samples,
            out,
            name=run.name,
            architecture=run.architecture,
            recipe=run.recipe,
            data=data,
        )
        checkpoint.remove()
    finally:
        shutil.rmtree(work / "photos", ignore_errors=True)
        if work.is_dir() and not any(work.iterdir()):
            work.rmdir()
    return card


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise RiceleafError("The device cuda cannot be used: torch finds no GPU. Use --device cpu.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    return torch.device("cpu")


def _split_photos(run: Run, folder: Path) -> list[TrainingPhoto]:
    listed = read_dataset(run.data)
    output_labels(listed)  # Too few classes should fail before the photos are read.
    photos = prepare(listed, folder, run.skip_unreadable)
    samples = assign_splits([photo.sample for photo in photos], run.recipe.seed)
    if not any(s.split == "val" and s.label not in NO_CLASS_LABELS for s in samples):
        raise RiceleafError("No photo is left to calibrate on. Add more photos of each class.")
    return [photo._replace(sample=sample) for photo, sample in zip(photos, samples, strict=True)]


def _fit(
    run: Run,
    photos: list[TrainingPhoto],
    labels: list[str],
    device: torch.device,
    checkpoint: Checkpoint,
) -> Trainer:
    recipe, on_gpu = run.recipe, device.type == "cuda"
    torch.manual_seed(recipe.seed)
    network = build_network(run.architecture, len(labels))
    pretrained = set()
    if recipe.starting_weights:
        pretrained = load_starting_weights(network, recipe.starting_weights)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    epoch_steps = max(LEAST_STEPS_PER_EPOCH, math.ceil(len(photos) / recipe.batch_size))
    steps = recipe.epochs * epoch_steps
    done, state = checkpoint.load()
    taught = state.get("teacher_features")
    if recipe.teacher and taught is None:
        with torch.random.fork_rng(devices=[]):  # Building the teacher draws random numbers.
            taught = teacher_features(recipe.teacher, [photo.sample for photo in photos], device)
    trainer = Trainer(network, pretrained, taught, recipe, steps)
    if state:
        trainer.load_state_dict(state)
    batches = DataLoader(
        Views(photos, labels, recipe, steps),
        recipe.batch_size,
        sampler=range(done * recipe.batch_size, steps * recipe.batch_size),
        # On a CPU the network needs the cores more than the augmentation does.
        num_workers=min(16, usable_cores() - 1) if on_gpu else usable_cores() // 4,
        pin_memory=on_gpu,
    )
    losses = []
    with tqdm(
        desc=f"Training on {device.type}", total=steps, initial=done, unit="step"
    ) as progress:
        for step, loss in enumerate(trainer.steps(batches), start=done + 1):
            losses.append(loss)
            progress.update()
            if step % epoch_steps == 0:
                checkpoint.save(trainer, step)
                mean = torch.stack(losses).mean().item()
                progress.set_postfix(epoch=f"{step // epoch_steps}/{recipe.epochs}", loss=mean)
                losses.clear()
    return trainer
