"""Training speed beside a plain ImageFolder loop in fp32, on the same network and photos."""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from benchmarks.harness import print_markdown
from riceleaf.models.cores import usable_cores
from riceleaf.models.networks.registry import build_network
from riceleaf.training.data.dataset import output_labels, read_dataset
from riceleaf.training.data.preparation import prepare, relabelled
from riceleaf.training.fit.batches import batches
from riceleaf.training.fit.epochs import start_trainer
from riceleaf.training.fit.plan import Plan
from riceleaf.training.fit.processes import joined
from riceleaf.training.recipes import named_recipe

WARM_UP_STEPS = 3
STEPS = {"rice-vit": 5, "ricedra-net": 6, "ab-se-densenet": 20}


class Stopwatch:
    """Times the steps after the warm-up, and the part of them spent waiting for a batch."""

    def __init__(self, loader: Iterable[Any], steps: int) -> None:
        self._batches = islice(loader, WARM_UP_STEPS + steps)
        self.photos_per_second = self.waiting_share = 0.0

    def __iter__(self) -> Iterator[Any]:
        yield from islice(self._batches, WARM_UP_STEPS)
        start = asked = time.perf_counter()
        waited, photos = 0.0, 0
        for batch in self._batches:
            waited += time.perf_counter() - asked
            photos += len(batch[0])
            yield batch
            asked = time.perf_counter()
        self.photos_per_second = photos / (asked - start)
        self.waiting_share = waited / (asked - start)


def plain(data: Path, architecture: str, workers: int) -> tuple[float, float]:
    augment = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    folder = datasets.ImageFolder(data, transforms.Compose([*augment, transforms.ToTensor()]))
    size, steps = named_recipe("field", architecture).batch_size, STEPS[architecture]
    draws = torch.randint(len(folder), (size * (WARM_UP_STEPS + steps),)).tolist()
    watch = Stopwatch(DataLoader(folder, size, sampler=draws, num_workers=workers), steps)
    network = build_network(architecture, len(folder.classes))
    optimizer = torch.optim.AdamW(network.parameters())
    for pixels, targets in watch:
        logits = network.classifier(network.pooled(network.features(pixels)))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, targets).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    return watch.photos_per_second, watch.waiting_share


def ours(data: Path, architecture: str) -> tuple[float, float]:
    """The `field` recipe without its short cuts: every layer trains, and on full-size views."""
    recipe = replace(
        named_recipe("field", architecture), small_share=0, frozen_stages=0, teacher=None
    )
    samples, steps = read_dataset(data), STEPS[architecture]
    with joined("cpu") as processes, tempfile.TemporaryDirectory() as folder:
        photos = [relabelled(each, split="train") for each in prepare(samples, Path(folder), False)]
        plan = Plan(architecture, recipe, output_labels(samples), photos)
        watch = Stopwatch(batches(plan, processes, range(WARM_UP_STEPS + steps)), steps)
        list(start_trainer(plan, processes, WARM_UP_STEPS + steps).steps(watch))
    return watch.photos_per_second, watch.waiting_share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder per class")
    data = parser.parse_args().data
    rows: list[list[object]] = []
    # A process for each, since ours changes how memory is allocated.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for name in STEPS:
            best, _ = max(fresh.submit(plain, data, name, n).result() for n in (0, usable_cores()))
            speed, waiting = fresh.submit(ours, data, name).result()
            rows.append([name, best, speed, f"{speed / best:.2f}", f"{waiting:.1%}"])
    print_markdown(["", "plain, images/s", "riceleaf, images/s", "ratio", "waiting"], rows)


if __name__ == "__main__":
    main()
