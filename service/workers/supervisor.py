"""Starting the workers, replacing those that die, and stopping them. uvicorn does most of it."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from tempfile import TemporaryDirectory

from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from riceleaf.service.http.app import create_app
from riceleaf.service.http.metrics import Metrics, count_across_processes
from riceleaf.service.http.process import prepare_process, uvicorn_config
from riceleaf.service.http.state import Service
from riceleaf.service.inference.catalog import Catalog
from riceleaf.service.inference.pipeline import Pipeline
from riceleaf.service.settings import Settings
from riceleaf.service.tally import Tally
from riceleaf.service.workers.host import Host
from riceleaf.service.workers.link import HostLink

logger = logging.getLogger("riceleaf")

_START_SECONDS = 120


def serve_with_workers(
    workers: int,
    settings: Settings,
    catalog: Catalog,
    listener: socket.socket,
    on_ready: Callable[[Metrics], None],
) -> bool:
    # A container with a read-only root has no other place to write.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with TemporaryDirectory(prefix="riceleaf-", dir=memory, ignore_cleanup_errors=True) as folder:
        count_across_processes(folder)
        tally = Tally(workers)
        metrics = Metrics(catalog, tally)
        with closing(Host(catalog, tally, metrics.count_batch, folder)) as host:
            supervisor = _Supervisor(settings, host, tally, listener, partial(on_ready, metrics))
            supervisor.run()
    return supervisor.stopped_by_signal


def worker_app(settings: Settings, host_address: str, tally: Tally) -> FastAPI:
    prepare_process(settings)
    link = HostLink(host_address)
    tally.occupy(link.row)
    return create_app(Service(settings, link, tally, Pipeline.sending(link.queue, tally)))


class _Supervisor(Multiprocess):
    def __init__(
        self,
        settings: Settings,
        host: Host,
        tally: Tally,
        listener: socket.socket,
        on_ready: Callable[[], None],
    ) -> None:
        app = partial(worker_app, settings, host.address, tally)
        super().__init__(uvicorn_config(app, tally.rows), [listener])
        self._host, self._on_ready = host, on_ready
        self._reload_seconds = settings.reload_seconds
        self.stopped_by_signal = False

    def init_processes(self) -> None:
        super().init_processes()
        if all(process.wait_until_ready(_START_SECONDS) for process in self.processes):
            self._on_ready()
            threading.Thread(target=self._follow_models_folder, daemon=True).start()
        else:
            logger.error("A worker did not start.")
            self.should_exit.set()

    def keep_subprocess_alive(self) -> None:
        if self._host.runner.broken:
            self.should_exit.set()
        before = list(self.processes)
        super().keep_subprocess_alive()
        for process in before:
            if process not in self.processes:
                logger.warning("A worker ended with code %s, and is replaced.", process.exitcode)

    def terminate_all(self) -> None:
        for listener in self.sockets:
            listener.close()  # The port stays open while any process holds it.
        super().terminate_all()

    def handle_term(self) -> None:
        self.stopped_by_signal = True
        self.should_exit.set()

    handle_int = handle_break = handle_hup = handle_term

    def handle_ttin(self) -> None:
        """uvicorn would change the number of workers, which here is a setting."""

    handle_ttou = handle_ttin

    def _follow_models_folder(self) -> None:
        while not self.should_exit.wait(self._reload_seconds):
            self._host.refresh()
