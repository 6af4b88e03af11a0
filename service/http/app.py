"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.staticfiles import StaticFiles

from riceleaf.models.errors import RiceleafError
from riceleaf.models.release import VERSION
from riceleaf.service.http.middleware import IgnoreLastSlash, Linger, Observe, Spread
from riceleaf.service.http.responses import error_response
from riceleaf.service.http.routes import inference_protocol, page, predict, status
from riceleaf.service.http.state import Service
from riceleaf.service.http.tensors import HEADER_LENGTH, InferRequest

# Long enough for a refused upload to finish on a fair line, short enough not to delay a shutdown.
LINGER_SECONDS = 20


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(each) for each in service.upkeep()]
        yield
        for task in tasks:
            task.cancel()
        service.pipeline.close()

    app = FastAPIOffline(
        title="riceleaf",
        summary="Names the disease in a photo of rice.",
        version=VERSION,
        lifespan=lifespan,
        redoc_url=None,
        docs_url=None,
        static_url=f"/{page.SWAGGER}",
        servers=[{"url": "."}],
        redirect_slashes=False,  # Behind a proxy, a redirect would lose the scheme and any prefix.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    for module in (predict, status, inference_protocol, page):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=page.WEB))
    for kind in (RiceleafError, HTTPException):
        app.add_exception_handler(kind, error_response)
    if service.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=service.settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-API-Key", "X-Request-ID", HEADER_LENGTH],
            expose_headers=["Retry-After", "X-Request-ID", HEADER_LENGTH],
        )
    app.add_middleware(Observe, metrics=service.metrics)
    app.add_middleware(Linger, seconds=min(LINGER_SECONDS, service.settings.upload_seconds))
    app.add_middleware(IgnoreLastSlash)
    if service.admission.tally.rows > 1:
        app.add_middleware(Spread, tally=service.admission.tally)
    _complete_openapi(app)
    return app


def _complete_openapi(app: FastAPI) -> None:
    """Adds what FastAPI cannot see, because the routes check keys and read bodies themselves."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        spec = generate()
        infer = InferRequest.model_json_schema(ref_template="#/components/schemas/{model}")
        spec["components"]["schemas"] |= infer.pop("$defs") | {"InferRequest": infer}
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for operations in spec["paths"].values():
            for operation in operations.values():
                if "401" in operation["responses"]:
                    operation["security"] = [{"key": []}, {}]
        return spec

    app.openapi = openapi  # type: ignore[method-assign]
