"""Dynamic batching, on the same threads that decode.

On a CPU, decoding and inference need the same cores, so a thread decodes while that can fill a
batch and otherwise runs whatever is ready. A GPU that frees takes what is ready at once.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from riceleaf.models.errors import RiceleafError
from riceleaf.service.inference.batch_runner import Job
from riceleaf.service.inference.engines.base import Engine

Work = Callable[[], None]

# How long a decoded photo gives way to the decoding of others.
PATIENCE_SECONDS = 0.015


class Batcher:
    """All models share its lanes, since they share the device."""

    def __init__(
        self, cores: int, lanes: int, on_cpu: bool, run_batch: Callable[[list[Job[Engine]]], None]
    ) -> None:
        """With no lanes it only decodes."""
        self._on_cpu = on_cpu
        self._run_batch = run_batch
        self._photo_work: OrderedDict[Future[Any], Work] = OrderedDict()
        self._waiting: list[Job[Engine]] = []
        self._free_lanes = lanes
        self._idle_threads = 0
        self._closed = False
        self._changed = threading.Condition()
        self._threads = [
            threading.Thread(target=self._work, name=f"batcher-{index}", daemon=True)
            # One spare, for a core that would idle while a thread waits for the GIL or the GPU.
            for index in range(cores + 1)
        ]
        for thread in self._threads:
            thread.start()

    def submit[Result](self, work: Callable[[], Result]) -> Future[Result]:
        """Runs work on one photo, such as decoding it, unless the future is cancelled first."""
        future: Future[Result] = Future()
        with self._changed:
            self._photo_work[future] = partial(_fulfil, future, work)
            self._changed.notify()
        return future

    def withdraw(self, future: Future[Any]) -> None:
        """Drops work that has not begun, and with it the bytes that it holds."""
        if future.cancel():
            with self._changed:
                self._photo_work.pop(future, None)

    def queue(self, job: Job[Engine]) -> None:
        with self._changed:
            self._waiting.append(job)
            # One of its own threads comes back by itself, as does one that frees a lane.
            if self._free_lanes and threading.current_thread() not in self._threads:
                self._changed.notify()

    def close(self) -> None:
        """Finishes what is queued, then stops."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while work := self._next_work():
            work()
            del work  # Or an idle thread would keep the last photo in memory.

    def _next_work(self) -> Work | None:
        with self._changed:
            while True:
                if batch := self._take_batch():
                    self._free_lanes -= 1
                    work: Work = partial(self._run_in_lane, batch)
                elif self._photo_work:
                    work = self._photo_work.popitem(last=False)[1]
                elif self._closed:
                    return None
                else:
                    self._idle_threads += 1
                    self._changed.wait()
                    self._idle_threads -= 1
                    continue
                if (self._waiting and self._free_lanes) or self._photo_work:
                    self._changed.notify()
                return work

    def _take_batch(self) -> list[Job[Engine]]:
        """The oldest job and the next ones for the same engine, if it is time to run them."""
        if not self._free_lanes:
            return []
        self._waiting = [job for job in self._waiting if not job.outcome.cancelled()]
        if not self._waiting:
            return []
        oldest = self._waiting[0]
        alike = [job for job in self._waiting if job.engine is oldest.engine]
        if (
            self._on_cpu
            and self._photo_work
            and _can_grow(oldest.engine, len(alike), oldest.queued_at)
        ):
            return []
        # Leave idle lanes their share, or one core would work while the rest watch.
        takers = min(self._free_lanes, self._idle_threads + 1)
        batch = alike[: oldest.engine.take(math.ceil(len(alike) / takers))]
        taken = set(batch)
        self._waiting = [job for job in self._waiting if job not in taken]
        return batch

    def _run_in_lane(self, batch: list[Job[Engine]]) -> None:
        try:
            self._run_batch(batch)
        finally:
            with self._changed:
                self._free_lanes += 1


def _can_grow(engine: Engine, size: int, since: float) -> bool:
    return size < engine.batch_sizes[-1] and time.perf_counter() - since < PATIENCE_SECONDS


def _fulfil[Result](future: Future[Result], work: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:
            # Without its traceback it no longer holds the photo's bytes in a reference cycle.
            expected = isinstance(error, RiceleafError)
            future.set_exception(type(error)(str(error)) if expected else error)
