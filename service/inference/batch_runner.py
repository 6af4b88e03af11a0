"""Running one batch, and what follows when that fails."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from riceleaf.models.photo.decoding import Pixels
from riceleaf.models.scores import Scores
from riceleaf.service.errors import EngineFailure
from riceleaf.service.inference.engines.base import Engine, Model, self_check, timed_run

logger = logging.getLogger("riceleaf")


@dataclass(frozen=True)
class Scored:
    scores: Scores
    batch_size: int
    started_at: float
    inference_seconds: float


@dataclass(frozen=True, eq=False)
class Job[AnyModel: Model]:
    engine: AnyModel
    pixels: Pixels
    outcome: Future[Scored]  # Cancelling it drops the job.
    queued_at: float = field(default_factory=time.perf_counter)


def settle(outcome: Future[Scored], result: Scored | BaseException) -> None:
    """Unless it was cancelled."""
    if outcome.set_running_or_notify_cancel():
        if isinstance(result, Scored):
            outcome.set_result(result)
        else:
            outcome.set_exception(result)


@dataclass
class BatchRunner:
    is_alone: Callable[[], bool]
    on_batch: Callable[[Engine, int], None]
    broken: bool = False  # An engine failed, and then failed its self-check.

    def __call__(self, batch: list[Job[Engine]]) -> None:
        engine, started = batch[0].engine, time.perf_counter()
        try:
            alone = len(batch) == 1 and self.is_alone()
            results, seconds = timed_run(engine, [job.pixels for job in batch], alone)
            if not np.isfinite([scores.logits for scores in results]).all():
                raise ArithmeticError("The engine gave scores that are not finite.")
        except Exception:
            logger.exception("The engine failed on a batch of %d.", len(batch))
            self._fail(batch)
            return
        self.on_batch(engine, len(batch))
        for job, scores in zip(batch, results, strict=True):
            settle(job.outcome, Scored(scores, len(batch), started, seconds))

    def _fail(self, batch: list[Job[Engine]]) -> None:
        try:
            self_check(batch[0].engine)
        except MemoryError:
            pass  # Memory comes back; a restart would not bring it sooner.
        except Exception:
            logger.exception("The engine no longer passes its self-check.")
            self.broken = True
        for job in batch:
            settle(job.outcome, EngineFailure("The model failed to run. Try again."))
