"""What each process of the service holds, where all of them can read it."""

import ctypes
import os
from multiprocessing import sharedctypes
from typing import Literal, get_args

Count = Literal[
    "photos",
    "size",  # Bytes of uploads,
    "stalled",  # of those that have stalled,
    "largest",  # and of the largest that is unfinished.
    "claim",  # The size of a request that was let in on the promise of another process's room.
    "decoding",  # Bytes of the decoding budget,
    "waiting_since",  # and when it began to wait for more.
]


class Tally:
    """A process writes only its own row, so there is no lock for a dying one to leave shut."""

    def __init__(self, rows: int = 1) -> None:
        self.rows, self.row = rows, 0
        self.host = os.getpid()
        self._counts = {name: _column(rows) for name in get_args(Count)}
        self._pids = _column(rows)

    def occupy(self, row: int) -> None:
        self.row, self._pids[row] = row, os.getpid()

    def vacate(self, row: int) -> None:
        for column in self._counts.values():
            column[row] = 0

    def add(self, name: Count, amount: int) -> None:
        self._counts[name][self.row] += amount

    def set(self, name: Count, value: int) -> None:
        self._counts[name][self.row] = value

    def own(self, name: Count) -> int:
        return int(self._counts[name][self.row])

    def total(self, name: Count) -> int:
        return sum(self._counts[name][:])

    def others(self, name: Count) -> list[int]:
        return [value for row, value in enumerate(self._counts[name][:]) if row != self.row]

    @property
    def workers(self) -> list[int]:
        """Their process ids."""
        return list(filter(None, self._pids[:]))


def _column(rows: int) -> "ctypes.Array[ctypes.c_int64]":
    # Shared memory is a file, which one process alone should not need.
    return sharedctypes.RawArray(ctypes.c_int64, rows) if rows > 1 else (ctypes.c_int64 * 1)()
