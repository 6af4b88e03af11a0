"""Serving from one process."""

import signal
import socket
from collections.abc import Callable

import uvicorn

from riceleaf.service.http.app import create_app
from riceleaf.service.http.metrics import Metrics
from riceleaf.service.http.process import uvicorn_config
from riceleaf.service.http.state import Service
from riceleaf.service.inference.catalog import Catalog
from riceleaf.service.settings import Settings
from riceleaf.service.tally import Tally


class _Server(uvicorn.Server):
    """Also drains and stops once an engine is broken, since Docker restarts only what exits."""

    def __init__(self, service: Service) -> None:
        app = create_app(service)
        super().__init__(uvicorn_config(lambda: app))
        self._service = service

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or not self._service.pipeline.working


def serve_alone(
    settings: Settings,
    catalog: Catalog,
    listener: socket.socket,
    on_ready: Callable[[Metrics], None],
) -> bool:
    service = Service(settings, catalog, Tally())
    server = _Server(service)
    on_ready(service.metrics)
    # uvicorn raises the signal again once it has drained; handling it makes that a clean exit.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
    return service.pipeline.working
