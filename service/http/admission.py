"""The bound on accepted work, in photos and in bytes. It refuses at once and never blocks."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from riceleaf.service.errors import Overloaded
from riceleaf.service.tally import Tally

# When the service is full, an unfinished upload gives way if it has sent less than this lately,
STALLED_BYTES, STALLED_SECONDS = 16 * 2**10, 2
# or if it holds this many times what the newcomer needs.
HOARDING = 4


@dataclass(eq=False)
class Share:
    """What one request holds."""

    admission: "Admission"
    photos: int = 0
    size: int = 0
    _progress: tuple[float, int] = field(default_factory=lambda: (time.monotonic(), 0))

    def add(self, photos: int = 0, size: int = 0) -> None:
        # Counted before the check, or two processes could both take the last place.
        self._count(photos, size)
        try:
            if photos:
                self.admission.check_photos(0)
            if size:
                self.admission.make_room(0, self.size)
        except Overloaded:
            self._count(-photos, -size)
            raise
        if self.size >= self._progress[1] + STALLED_BYTES:
            self._progress = time.monotonic(), self.size

    def release(self) -> None:
        self._count(-self.photos, -self.size)

    def _count(self, photos: int, size: int) -> None:
        self.photos += photos
        self.size += size
        self.admission.tally.add("photos", photos)
        self.admission.tally.add("size", size)

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._progress[0] > STALLED_SECONDS


class Admission:
    """Bytes count as they arrive and photos once whole, so a slow uploader holds little.

    Used from the event loop only. Its limits are for all the processes of `tally` together.
    """

    def __init__(self, max_photos: int, max_size: int, tally: Tally) -> None:
        self._max_photos = max_photos
        self._max_size = max_size
        self._uploading: dict[Share, Callable[[], None]] = {}
        self.tally = tally

    def check_photos(self, more: int) -> None:
        if self.tally.total("photos") + more > self._max_photos:
            raise full()

    def make_room(self, size: int, whole_size: int) -> None:
        """For that much more of a request, which then holds `whole_size` bytes."""
        if (lacking := self._lacking(size)) <= 0:
            return
        here = sum(share.size for share in self._yielding(whole_size))
        offers = zip(self.tally.others("stalled"), self.tally.others("largest"), strict=True)
        elsewhere = sum(
            max(stalled, largest if largest > HOARDING * whole_size else 0)
            for stalled, largest in offers
        )
        if here + elsewhere < lacking:
            raise full()
        if here < lacking:
            self.tally.set("claim", whole_size)
        self._evict(size, whole_size)

    def settle_with_others(self) -> None:
        """Frees the room that other processes have counted on, and says what more could be."""
        if self._lacking(0) <= 0:
            self.tally.set("claim", 0)
        elif claim := max(self.tally.others("claim")):
            self._evict(0, claim)
        self.tally.set("stalled", sum(share.size for share in self._uploading if share.stalled))
        self.tally.set("largest", max((share.size for share in self._uploading), default=0))

    def _lacking(self, size: int) -> int:
        return self.tally.total("size") + size - self._max_size

    def _yielding(self, whole_size: int) -> list[Share]:
        return [s for s in self._uploading if s.size > (0 if s.stalled else HOARDING * whole_size)]

    def _evict(self, size: int, whole_size: int) -> None:
        for share in sorted(self._yielding(whole_size), key=lambda s: (not s.stalled, -s.size)):
            if self._lacking(size) > 0:
                share.release()
                self._uploading.pop(share)()

    @contextmanager
    def share(self) -> Iterator[Share]:
        share = Share(self)
        try:
            yield share
        finally:
            share.release()

    @contextmanager
    def waiting_for_bytes(self, share: Share, give_way: Callable[[], None]) -> Iterator[None]:
        self._uploading[share] = give_way
        try:
            yield
        finally:
            self._uploading.pop(share, None)


def full() -> Overloaded:
    return Overloaded("The service is full. Try again in a second.")
