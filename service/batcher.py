"""Dynamic batching: a lane that frees takes what is queued, and never waits for more."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from models.photo import Pixels
from models.scores import Scores
from service.engines.base import Engine, self_check, timed_run
from service.errors import EngineFailure

logger = logging.getLogger("riceleaf")


@dataclass(frozen=True)
class Scored:
    scores: Scores
    batch_size: int
    started_at: float
    inference_seconds: float


@dataclass(frozen=True, eq=False)
class Job:
    engine: Engine
    pixels: Pixels
    outcome: Future[Scored]  # Cancelling it drops the job.


class Batcher:
    """All models share its lanes, since they share the device."""

    def __init__(
        self, lanes: int, is_alone: Callable[[], bool], on_batch: Callable[[Engine, int], None]
    ) -> None:
        self.broken = False  # An engine failed and then failed its self-check.
        self._is_alone = is_alone
        self._on_batch = on_batch
        self._waiting: list[Job] = []
        self._idle_lanes = 0
        self._closed = False
        self._changed = threading.Condition()
        self._lanes = [
            threading.Thread(target=self._run_lane, name=f"lane-{index}", daemon=True)
            for index in range(lanes)
        ]
        for lane in self._lanes:
            lane.start()

    def submit(self, job: Job) -> None:
        with self._changed:
            self._waiting.append(job)
            self._changed.notify()

    def close(self) -> None:
        """Finishes what is queued, then stops."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for lane in self._lanes:
            lane.join()

    def _run_lane(self) -> None:
        while self._run_next_batch():
            pass

    def _run_next_batch(self) -> bool:
        batch = self._next_batch()
        if not batch:
            return False
        engine = batch[0].engine
        started = time.perf_counter()
        try:
            alone = len(batch) == 1 and self._is_alone()
            results, seconds = timed_run(engine, [job.pixels for job in batch], alone)
            if not np.isfinite([scores.logits for scores in results]).all():
                raise ArithmeticError("The engine gave scores that are not finite.")
        except Exception as error:
            self._fail(batch, error)
            return True
        self._on_batch(engine, len(batch))
        for job, scores in zip(batch, results, strict=True):
            if job.outcome.set_running_or_notify_cancel():
                job.outcome.set_result(Scored(scores, len(batch), started, seconds))
        return True

    def _next_batch(self) -> list[Job]:
        """The oldest job and the next ones for the same engine; empty once closed."""
        with self._changed:
            while True:
                self._waiting = [job for job in self._waiting if not job.outcome.cancelled()]
                if self._waiting or self._closed:
                    break
                self._idle_lanes += 1
                self._changed.wait()
                self._idle_lanes -= 1
            if not self._waiting:
                return []
            engine = self._waiting[0].engine
            alike = [job for job in self._waiting if job.engine is engine]
            # Leave idle lanes their share, or one core would work while the rest watch.
            batch = alike[: engine.take(math.ceil(len(alike) / (self._idle_lanes + 1)))]
            self._waiting = [job for job in self._waiting if job not in batch]
            return batch

    def _fail(self, batch: list[Job], error: Exception) -> None:
        logger.error("The engine failed on a batch of %d.", len(batch), exc_info=error)
        try:
            self_check(batch[0].engine)
        except MemoryError:
            pass  # Memory comes back; a restart would not bring it sooner.
        except Exception:
            logger.exception("The engine no longer passes its self-check.")
            self.broken = True
        for job in batch:
            if job.outcome.set_running_or_notify_cancel():
                job.outcome.set_exception(EngineFailure("The model failed to run. Try again."))
