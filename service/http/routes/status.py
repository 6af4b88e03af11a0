"""What the service holds and how it is doing."""

import asyncio
from typing import Literal, TypedDict

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from riceleaf.service.errors import EngineFailure
from riceleaf.service.http.language import LANG_PARAMETER, language_headers, language_of
from riceleaf.service.http.responses import Json, documented
from riceleaf.service.http.state import Service
from riceleaf.service.text.class_guide import ClassEntry, class_entry

router = APIRouter(tags=["status"])


class ModelEntry(TypedDict):
    name: str
    version: str
    default: bool
    architecture: str
    classes: list[str]
    parameters: int
    device: str
    engine: str
    precision: str


class Models(TypedDict):
    models: list[ModelEntry]


class Classes(TypedDict):
    classes: list[ClassEntry]


class Health(TypedDict):
    status: Literal["ok"]


_EXPOSITION = "riceleaf_queue_depth 0.0\n"
_MODEL = ModelEntry(
    name="rice-vit",
    version="3f9a1c2e",
    default=True,
    architecture="rice-vit",
    classes=["blast", "brown_spot", "healthy"],
    parameters=21_632_648,
    device="cpu",
    engine="openvino",
    precision="bf16",
)


@router.get("/models", responses=documented({"models": [_MODEL]}, 401))
async def models(request: Request) -> Models:
    """The models being served, the default first."""
    catalog = Service.authorized(request).catalog
    entries = [
        ModelEntry(
            name=name,
            version=engine.bundle.card.version,
            default=name == catalog.default,
            architecture=engine.bundle.card.architecture,
            classes=engine.bundle.card.classes,
            parameters=engine.bundle.card.parameters,
            device=engine.device,
            engine=engine.name,
            precision=engine.precision,
        )
        for name, engine in catalog.engines.items()
    ]
    return {"models": entries}


@router.get(
    "/classes",
    response_model=Classes,
    responses=documented({"classes": [class_entry("blast")]}, 401),
    openapi_extra={"parameters": [LANG_PARAMETER]},
)
async def classes(request: Request) -> Json:
    """What each served class means, and what to do next. A bundle may bring its own texts."""
    engines = Service.authorized(request).catalog.engines.values()
    cards = [engine.bundle.card for engine in reversed(engines)]  # The default's texts win.
    own = {name: guide for card in cards for name, guide in card.guide.items()}
    names = {name for card in cards for name in card.classes}
    language = language_of(request)
    entries = [class_entry(name, language, own.get(name)) for name in sorted(names)]
    return Json(Classes(classes=entries), headers=language_headers(language))


@router.get("/health/live", name="live", responses=documented({"status": "ok"}, 503))
@router.get("/health/ready", name="ready", responses=documented({"status": "ok"}, 503))
async def health(request: Request) -> Health:
    """The port opens once the models are warm, and both probes fail if an engine breaks."""
    if not Service.of(request).pipeline.working:
        raise EngineFailure("An engine has failed for good. Restart the service.")
    return {"status": "ok"}


@router.get(
    "/metrics",
    response_class=Response,
    responses={
        **documented({}, 401),
        200: {"content": {"text/plain": {"schema": {"type": "string"}, "example": _EXPOSITION}}},
    },
)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    registry = Service.authorized(request).metrics.registry
    exposition = await asyncio.to_thread(generate_latest, registry)
    return Response(exposition, media_type=CONTENT_TYPE_PLAIN_0_0_4)
