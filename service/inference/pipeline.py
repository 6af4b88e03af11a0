"""One photo's way from bytes to an answer, the same for every route and the command line."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from riceleaf.models.card import Card
from riceleaf.models.cores import usable_cores
from riceleaf.models.decision.rule import Decision
from riceleaf.models.photo.decoding import Pixels
from riceleaf.models.photo.heatmap import overlay
from riceleaf.models.scores import Floats, Scores
from riceleaf.service.inference.batch_runner import BatchRunner, Job, Scored, settle
from riceleaf.service.inference.batcher import Batcher
from riceleaf.service.inference.decoding import DECODING_BUDGET_BYTES, Decoded, MemoryBudget, decode
from riceleaf.service.inference.engines.base import Engine, Model
from riceleaf.service.tally import Tally

_UNPACKING_COPIES = 3


@dataclass(frozen=True)
class Prediction:
    card: Card
    pixels: Pixels
    scores: Scores
    decision: Decision
    batch_size: int
    seconds: dict[str, float]  # By stage: decode, queue and inference.
    heatmap: bytes | None  # A JPEG.
    preview: bytes | None  # The same, without the heat map.


def likeliest_map(scores: Scores, decision: Decision) -> Floats:
    return np.asarray(scores.maps[list(decision.probabilities).index(decision.likeliest)])


class Pipeline:
    def __init__(
        self,
        lanes: int,
        device: str,
        on_batch: Callable[[Engine, int], None] = lambda engine, size: None,
    ) -> None:
        """It serves any engine on `device`."""
        self._in_flight = 0
        self._budget = MemoryBudget(DECODING_BUDGET_BYTES, Tally())
        self._runner = BatchRunner(lambda: self._in_flight == 1, on_batch)
        self._batcher = Batcher(usable_cores(), lanes, device == "cpu", self._runner)
        self._queue: Callable[[Job[Any]], None] = self._batcher.queue

    @classmethod
    def sending(cls, queue: Callable[[Job[Any]], None], tally: Tally) -> Self:
        """One that decodes, and leaves the engines to another process."""
        pipeline = cls(0, "cpu")
        pipeline._queue = queue
        pipeline._budget = MemoryBudget(DECODING_BUDGET_BYTES, tally)
        return pipeline

    @property
    def working(self) -> bool:
        return not self._runner.broken

    async def predict(
        self, source: bytes | Path, engine: Model, heatmap: bool, preview: bool = False
    ) -> Prediction:
        """Cancelling the call drops whatever work has not begun."""
        card = engine.bundle.card
        start = time.perf_counter()
        outcome: Future[Scored] = Future()

        def queue(decoding: Future[Decoded]) -> None:
            # Runs on the decoding thread, which saves a trip through the event loop.
            if decoding.cancelled():
                return
            if (error := decoding.exception()) is None:
                self._queue(Job(engine, decoding.result().pixels, outcome))
            else:
                settle(outcome, error)

        self._in_flight += 1
        decoding = self._batcher.submit(
            partial(decode, source, card.side, heatmap or preview, self._budget)
        )
        decoding.add_done_callback(queue)
        try:
            scored = await asyncio.wrap_future(outcome)
        finally:
            self._in_flight -= 1
            self._batcher.withdraw(decoding)
        decoded = decoding.result()
        seconds = {
            "decode": decoded.seconds,
            "queue": scored.started_at - start - decoded.seconds,
            "inference": scored.inference_seconds,
        }
        scores = scored.scores._replace(flaw=decoded.flaw)
        decision = engine.bundle.rule.decide(scores)
        heated = plain = None
        if decoded.preview and heatmap:
            evidence = likeliest_map(scores, decision)
            heated = await self._off_the_loop(partial(overlay, decoded.preview, evidence))
        if decoded.preview and preview:
            plain = await self._off_the_loop(partial(overlay, decoded.preview, None))
        return Prediction(
            card, decoded.pixels, scores, decision, scored.batch_size, seconds, heated, plain
        )

    async def unpack[Result](self, work: Callable[[], Result], size: int) -> Result:
        """Runs `work` on a body of `size` bytes off the event loop, within the decoding budget."""

        def within_budget() -> Result:
            with self._budget.claim(_UNPACKING_COPIES * size):
                return work()

        return await self._off_the_loop(within_budget)

    async def _off_the_loop[Result](self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._batcher.submit(work))

    def close(self) -> None:
        self._batcher.close()
