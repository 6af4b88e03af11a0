"""What each process that speaks HTTP needs set."""

import gc
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from riceleaf.models.memory import return_large_blocks
from riceleaf.service.http.connections import Connection, connection_limit
from riceleaf.service.http.logs import log_as_json
from riceleaf.service.settings import Settings

# Longer than the usual 60 s of proxies, so that the proxy is the side that closes.
KEEP_ALIVE_SECONDS = 75
# A worker that gives no sign of life for this long is replaced.
SILENCE_SECONDS = 15


def prepare_process(settings: Settings) -> None:
    return_large_blocks()
    Connection.most = connection_limit()
    log_as_json(settings.log_level)
    gc.freeze()  # Full collections would otherwise walk every imported object, mid-request.


def uvicorn_config(make_app: Callable[[], ASGIApp], workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        make_app,
        factory=True,
        workers=workers,
        http=Connection,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_worker_healthcheck=SILENCE_SECONDS,
    )
