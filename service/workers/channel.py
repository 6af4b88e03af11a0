"""The messages between the host and a worker, and their way across."""

import pickle
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from riceleaf.models.bundle import Bundle
from riceleaf.models.photo.decoding import Pixels
from riceleaf.service.inference.batch_runner import Scored


@dataclass
class HostedModel:
    """A model as a worker knows it. Its engine is in the host."""

    key: int
    bundle: Bundle
    name: str
    device: str
    precision: str


class Serving(NamedTuple):
    """From the host, at first and after each reload."""

    models: dict[str, HostedModel]
    refused: set[Path]
    row: int  # The worker's own, in the tally.


class Run(NamedTuple):
    job: int
    model: int
    pixels: Pixels


class Cancel(NamedTuple):
    job: int


class Release(NamedTuple):
    """No request in this worker can use that model any more."""

    model: int


class Done(NamedTuple):
    job: int
    outcome: Scored | BaseException


Message = Serving | Run | Cancel | Release | Done


class Channel:
    """Sending never waits, so a stuck process holds up no other. What piles up goes together."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.send = self._outbox.put
        threading.Thread(target=self._keep_sending, name="sender", daemon=True).start()

    def __iter__(self) -> Iterator[Message]:
        """What arrives, until the other process ends."""
        with suppress(EOFError, OSError):
            while True:
                yield from self._connection.recv()
        self._outbox.put(None)

    def _keep_sending(self) -> None:
        while True:
            messages = [self._outbox.get()]
            messages += [self._outbox.get() for _ in range(self._outbox.qsize())]
            if any(message is None for message in messages):
                self._connection.close()
                return
            with suppress(OSError):  # The reader sees the end too.
                self._connection.send_bytes(pickle.dumps(messages, pickle.HIGHEST_PROTOCOL))
