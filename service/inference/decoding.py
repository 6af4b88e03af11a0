"""Decoding photos on many threads within one memory budget."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from riceleaf.models.photo.decoding import Photo, Pixels
from riceleaf.models.photo.quality import Flaw, flaw_of
from riceleaf.service.tally import Tally

DECODING_BUDGET_BYTES = 320 * 2**20
# So small that it need not queue behind a large photo.
_NEGLIGIBLE_BYTES = 8 * 2**20
_POLL_SECONDS = 0.005  # Another process cannot wake this one.
PREVIEW_SIDE = 384


@dataclass(frozen=True)
class Decoded:
    pixels: Pixels
    flaw: Flaw | None
    preview: Image.Image | None
    seconds: float


class MemoryBudget:
    """First come, first served. A claim larger than the whole budget runs by itself."""

    def __init__(self, total: int, tally: Tally) -> None:
        """It is one budget for all the processes of `tally`."""
        self._total, self._tally = total, tally
        self._turn = threading.Lock()
        self._freed = threading.Condition()

    @contextmanager
    def claim(self, size: int) -> Iterator[None]:
        if size <= _NEGLIGIBLE_BYTES:
            yield
            return
        size, tally = min(size, self._total), self._tally
        with self._turn, self._freed:
            tally.set("waiting_since", since := time.monotonic_ns())
            while (
                any(0 < other < since for other in tally.others("waiting_since"))
                or tally.total("decoding") + size > self._total
            ):
                self._freed.wait(_POLL_SECONDS)
            tally.add("decoding", size)
            tally.set("waiting_since", 0)
        try:
            yield
        finally:
            with self._freed:
                tally.add("decoding", -size)
                self._freed.notify()


def decode(source: bytes | Path, side: int, preview: bool, budget: MemoryBudget) -> Decoded:
    start = time.perf_counter()
    photo = Photo.from_file(source, side) if isinstance(source, Path) else Photo(source, side)
    with budget.claim(photo.decoding_bytes), photo:
        pixels, long_side = photo.pixels(), photo.long_side
        picture = photo.picture(PREVIEW_SIDE) if preview else None
    return Decoded(pixels, flaw_of(pixels, long_side), picture, time.perf_counter() - start)
