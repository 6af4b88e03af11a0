"""What an engine is, and the timer and self-check that all engines share."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

import numpy as np

from riceleaf.models.bundle import Bundle
from riceleaf.models.photo.decoding import Pixels
from riceleaf.models.scores import Scores, reference_pixels
from riceleaf.service.errors import EngineFailure

# Half precision or int8 moves a logit by a few hundredths; a broken engine moves it by whole units.
REFERENCE_TOLERANCE = 0.3


class Runs[Results](Protocol):
    def run(self, photos: Sequence[Pixels], alone: bool) -> Results:
        """Returns once the results are in host memory. `alone` lets one photo use every core."""
        ...


class Model(Protocol):
    """An engine as a request sees it, which may be from another process."""

    bundle: Bundle
    name: str
    device: str
    precision: str


class Engine(Model, Runs[list[Scores]], Protocol):
    lanes: int  # How many batches it runs side by side.
    batch_sizes: tuple[int, ...]

    def take(self, waiting: int) -> int:
        """How many of `waiting` photos its next batch should hold."""
        ...


def timed_run[Results](
    engine: Runs[Results], photos: Sequence[Pixels], alone: bool
) -> tuple[Results, float]:
    """The one timer behind `latency_ms.inference`, its histogram and `riceleaf benchmark`."""
    start = time.perf_counter()
    scores = engine.run(photos, alone)
    return scores, time.perf_counter() - start


def self_check(engine: Engine, batch_size: int = 1, alone: bool = True) -> None:
    """Compares the engine with the outputs that the bundle recorded when it was written."""
    card = engine.bundle.card
    for scores in engine.run([reference_pixels(card.side)] * batch_size, alone):
        gap = np.abs(scores.logits - card.reference_logits).max()
        if not gap <= REFERENCE_TOLERANCE:
            raise EngineFailure(
                f"{engine.name} in {engine.precision} is {gap:.2f} away from the reference outputs "
                f"of {engine.bundle.folder}. Reinstall riceleaf, or train the bundle again."
            )


def warm_up(engine: Engine) -> None:
    """Prepares and checks every batch size, so that no request pays for a first run."""
    with ThreadPoolExecutor(engine.lanes) as lanes:
        list(lanes.map(partial(self_check, engine, alone=False), engine.batch_sizes))
