"""Running the application on uvicorn, in one process or in several."""

import gc
import logging
import signal
import socket
from contextlib import closing
from functools import partial
from ipaddress import ip_address

import uvicorn
from prometheus_client import start_http_server

from riceleaf.models.cores import usable_cores
from riceleaf.models.errors import RiceleafError
from riceleaf.service.http.app import create_app
from riceleaf.service.http.metrics import Metrics, counted_across_processes
from riceleaf.service.http.process import prepare_process, uvicorn_config
from riceleaf.service.http.state import Service
from riceleaf.service.http.tally import Tally
from riceleaf.service.inference.catalog import Catalog
from riceleaf.service.settings import Settings
from riceleaf.service.workers.host import Host
from riceleaf.service.workers.supervisor import Supervisor

logger = logging.getLogger("riceleaf")

# More would only wait for the host.
MOST_DEFAULT_WORKERS = 16


class _Server(uvicorn.Server):
    """Also drains and stops once an engine is broken, since Docker restarts only what exits."""

    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or not self._service.pipeline.working


def serve(settings: Settings) -> bool:
    """Serves until SIGTERM or Ctrl-C, then finishes the accepted requests. False if it broke."""
    for port in filter(None, (settings.port, settings.metrics_port)):
        _listen(settings.host, port).close()  # Fail on a busy port before loading anything.
    prepare_process(settings)
    catalog = Catalog(settings.models, settings.engine_choice)
    gc.freeze()  # Loading may have imported torch.
    workers = settings.workers or default_workers(usable_cores(), catalog.engine(None).device)
    run = _serve_alone if workers == 1 else _serve_with_workers
    if not (sound := run(settings, catalog, Tally(workers))):
        logger.error("Stopped, since an engine or a worker has failed for good.")
    return sound


def default_workers(cores: int, device: str) -> int:
    """On a CPU the networks take most of the cores. Beside a GPU, HTTP and decoding do."""
    return max(1, min(MOST_DEFAULT_WORKERS, cores // 4 if device == "cpu" else cores - 2))


def _serve_alone(settings: Settings, catalog: Catalog, tally: Tally) -> bool:
    service = Service(settings, catalog, tally)
    app = create_app(service)
    server = _Server(uvicorn_config(lambda: app), service)
    listener = _listen(settings.host, settings.port)
    _announce(settings, listener, service.metrics)
    # uvicorn raises the signal again once it has drained; handling it makes that a clean exit.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
    return service.pipeline.working


def _serve_with_workers(settings: Settings, catalog: Catalog, tally: Tally) -> bool:
    with counted_across_processes():
        metrics = Metrics(catalog, tally)
        listener = _listen(settings.host, settings.port)
        with closing(Host(catalog, tally, metrics.count_batch)) as host:
            announce = partial(_announce, settings, listener, metrics)
            supervisor = Supervisor(settings, host, tally, listener, announce)
            supervisor.run()
    return supervisor.stopped_by_signal


def _announce(settings: Settings, listener: socket.socket, metrics: Metrics) -> None:
    if settings.metrics_port:
        start_http_server(settings.metrics_port, settings.host, metrics.registry)
    host = f"[{settings.host}]" if listener.family == socket.AF_INET6 else settings.host
    logger.info("Ready at http://%s:%d", host, listener.getsockname()[1])
    if not settings.api_keys and not ip_address(listener.getsockname()[0]).is_loopback:
        logger.warning("Anyone who can reach this port can use it. Set RICELEAF_API_KEYS.")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise RiceleafError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with --port or --host."
        ) from None
