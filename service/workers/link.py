"""A worker's line to the host: the models that it serves, and a way to run them."""

import itertools
import signal
import threading
import weakref
from concurrent.futures import Future
from functools import partial
from multiprocessing import current_process
from multiprocessing.connection import Client

from riceleaf.service.errors import EngineFailure
from riceleaf.service.inference.batch_runner import Job, Scored, settle
from riceleaf.service.inference.catalog import Served
from riceleaf.service.workers.channel import (
    Cancel,
    Channel,
    Done,
    HostedModel,
    Message,
    Release,
    Run,
    Serving,
)


class HostLink(Served[HostedModel]):
    row: int  # This worker's, in the tally.

    def __init__(self, address: str) -> None:
        self._channel = Channel(Client(address, authkey=current_process().authkey))
        self._numbers = itertools.count()
        self._jobs: dict[int, Future[Scored]] = {}
        self._host_is_gone = False
        self._messages = iter(self._channel)
        self._take(next(self._messages))
        threading.Thread(target=self._listen, name="listener", daemon=True).start()

    def queue(self, job: Job[HostedModel]) -> None:
        self._jobs[number := next(self._numbers)] = job.outcome
        self._channel.send(Run(number, job.engine.key, job.pixels))
        job.outcome.add_done_callback(partial(self._forget, number))
        if self._host_is_gone:
            self._fail_all()

    def _forget(self, number: int, _: Future[Scored]) -> None:
        if self._jobs.pop(number, None):  # Unanswered, so its client has left.
            self._channel.send(Cancel(number))

    def _listen(self) -> None:
        for message in self._messages:
            self._take(message)
        self._host_is_gone = True
        self._fail_all()
        signal.raise_signal(signal.SIGTERM)  # Or it would hold the port, and answer nothing.

    def _take(self, message: Message) -> None:
        match message:
            case Done(job, result) if outcome := self._jobs.pop(job, None):
                settle(outcome, result)
            case Serving():
                for model in message.models.values():
                    weakref.finalize(model, self._channel.send, Release(model.key))
                self.engines, self.refused, self.row = message

    def _fail_all(self) -> None:
        for number in list(self._jobs):
            self._take(Done(number, EngineFailure("The service is stopping. Try again.")))
