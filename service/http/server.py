"""Running the application on uvicorn, in one process or in several."""

import gc
import importlib
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import ip_address

from prometheus_client import start_http_server

from riceleaf.models.cores import usable_cores
from riceleaf.models.errors import RiceleafError
from riceleaf.service.http.metrics import Metrics
from riceleaf.service.http.process import prepare_process
from riceleaf.service.inference.catalog import Catalog
from riceleaf.service.settings import Settings

logger = logging.getLogger("riceleaf")

# More would only wait for the host.
MOST_DEFAULT_WORKERS = 16


def serve(settings: Settings) -> bool:
    """Serves until SIGTERM or Ctrl-C, then finishes the accepted requests. False if it broke."""
    for port in filter(None, (settings.port, settings.metrics_port)):
        _listen(settings.host, port).close()  # Fail on a busy port before loading anything.
    prepare_process(settings)
    with ThreadPoolExecutor(1) as beside:  # FastAPI takes half as long to import as models to load.
        beside.submit(importlib.import_module, "riceleaf.service.http.app")
        catalog = Catalog(settings.models, settings.engine_choice)
    from riceleaf.service.http.single import serve_alone
    from riceleaf.service.workers.supervisor import serve_with_workers

    gc.freeze()
    workers = settings.workers or default_workers(usable_cores(), catalog.engine(None).device)
    run = serve_alone if workers == 1 else partial(serve_with_workers, workers)
    listener = _listen(settings.host, settings.port)
    if not (sound := run(settings, catalog, listener, partial(_announce, settings, listener))):
        logger.error("Stopped, since an engine or a worker has failed for good.")
    return sound


def default_workers(cores: int, device: str) -> int:
    """On a CPU the networks take most of the cores. Beside a GPU, HTTP and decoding do."""
    return max(1, min(MOST_DEFAULT_WORKERS, cores // 4 if device == "cpu" else cores - 2))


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
