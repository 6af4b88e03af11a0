"""The one copy of each model, and the batches that fill from every worker."""

import itertools
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from multiprocessing import current_process
from multiprocessing.connection import Connection, Listener

from riceleaf.service.inference.batch_runner import BatchRunner, Job, Scored
from riceleaf.service.inference.batcher import Batcher
from riceleaf.service.inference.catalog import Catalog
from riceleaf.service.inference.engines.base import Engine
from riceleaf.service.tally import Tally
from riceleaf.service.workers.channel import (
    Cancel,
    Channel,
    Done,
    HostedModel,
    Release,
    Run,
    Serving,
)


class Host:
    def __init__(
        self, catalog: Catalog, tally: Tally, on_batch: Callable[[Engine, int], None], folder: str
    ) -> None:
        """`folder` is private, and takes its socket."""
        self._catalog, self._tally = catalog, tally
        self._guests: list[_Guest] = []
        self._announcing = threading.Lock()
        self._free_rows: queue.SimpleQueue[int] = queue.SimpleQueue()
        for row in range(tally.rows):
            self._free_rows.put(row)
        engine = catalog.engine(None)
        self.runner = BatchRunner(lambda: tally.total("photos") <= 1, on_batch)
        self._batcher = Batcher(engine.lanes, engine.lanes, False, self.runner)
        address = None if sys.platform == "win32" else f"{folder}/host"
        self._listener = Listener(address, backlog=tally.rows, authkey=current_process().authkey)
        self.address = self._listener.address
        threading.Thread(target=self._admit_workers, name="door", daemon=True).start()

    def refresh(self) -> None:
        """Follows the models' folders, and tells the workers of any change."""
        if self._catalog.refresh():
            with self._announcing:
                for guest in self._guests:
                    guest.announce(self._catalog)

    def close(self) -> None:
        self._batcher.close()
        self._listener.close()

    def _admit_workers(self) -> None:
        while True:
            try:
                connection = self._listener.accept()
            except (EOFError, ConnectionError):
                continue  # It died on its way in, and will be replaced.
            except OSError:
                return  # The host has closed.
            threading.Thread(target=self._attend, args=[connection], daemon=True).start()

    def _attend(self, connection: Connection) -> None:
        row = self._free_rows.get()
        guest = _Guest(Channel(connection), self._batcher, row)
        with self._announcing:
            guest.announce(self._catalog)
            self._guests.append(guest)
        guest.serve()
        with self._announcing:
            self._guests.remove(guest)
        self._tally.vacate(row)
        self._free_rows.put(row)


class _Guest:
    """What the host holds for one worker."""

    def __init__(self, channel: Channel, batcher: Batcher, row: int) -> None:
        self._channel, self._batcher, self._row = channel, batcher, row
        self._keys = itertools.count()
        self._engines: dict[int, Engine] = {}  # A replaced one stays until the worker lets it go.
        self._jobs: dict[int, Future[Scored]] = {}

    def announce(self, catalog: Catalog) -> None:
        models = {}
        for name, engine in catalog.engines.items():
            self._engines[key := next(self._keys)] = engine
            models[name] = HostedModel(
                key, engine.bundle, engine.name, engine.device, engine.precision
            )
        self._channel.send(Serving(models, catalog.refused, self._row))

    def serve(self) -> None:
        """Until the worker ends."""
        for message in self._channel:
            match message:
                case Run(job, model, pixels):
                    outcome = self._jobs[job] = Future()
                    outcome.add_done_callback(partial(self._reply, job))
                    self._batcher.queue(Job(self._engines[model], pixels, outcome))
                case Cancel(job) if unwanted := self._jobs.get(job):
                    unwanted.cancel()
                case Release(model):
                    del self._engines[model]
        for outcome in list(self._jobs.values()):
            outcome.cancel()
        self._engines.clear()

    def _reply(self, job: int, outcome: Future[Scored]) -> None:
        del self._jobs[job]
        if not outcome.cancelled():
            self._channel.send(Done(job, outcome.exception() or outcome.result()))
