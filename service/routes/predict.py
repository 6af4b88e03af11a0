"""POST /predict and POST /predict/batch."""

import time
from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Query, Request
from typing_extensions import TypedDict

from models.errors import RiceleafError
from service.answers import Answer, FailedPhoto, Latency, Verdict, answer, latency, problem, verdict
from service.pipeline import Prediction
from service.responses import PREDICTION_ERRORS, Json, documented
from service.state import Service

router = APIRouter(tags=["predict"])

ModelName = Annotated[str | None, Query(description="A name from /models; else the default.")]
Heatmap = Annotated[bool, Query(description="Add a Grad-CAM overlay for the likeliest class.")]
Combine = Annotated[
    bool, Query(alias="combine", description="The photos show one plant: add one answer for all.")
]


class Combined(Verdict):
    """`photos` is how many of the photos were readable."""

    photos: int


class BatchAnswer(TypedDict):
    """`combined` is there only when asked for, and null if no photo was readable."""

    results: list[Answer | FailedPhoto]
    combined: NotRequired[Combined | None]
    latency_ms: Latency


_LATENCY = {"total": 12.4, "decode": 1.6, "queue": 0.1, "inference": 9.9}
_ANSWER = {
    "filename": "leaf.jpg",
    "model": "ricedra-net",
    "model_version": "3f9a1c2e",
    "status": "uncertain",
    "disease_class": None,
    "confidence": 0.55,
    "probabilities": {"blast": 0.55, "brown_spot": 0.4, "healthy": 0.05},
    "advice": "Take a sharp close-up of the affected part in even daylight.",
    "batch_size": 1,
    "latency_ms": _LATENCY,
}
_DIAGNOSIS = _ANSWER | {
    "status": "diagnosed",
    "disease_class": "blast",
    "confidence": 0.93,
    "probabilities": {"blast": 0.93, "brown_spot": 0.05, "healthy": 0.02},
    "advice": None,
}
_FAILED = {"filename": "b.txt", "error": {"code": "not_a_photo", "message": "Not a photo."}}
_FILE = {"type": "string", "format": "binary"}


def _upload(field: str, schema: dict[str, Any], **others: dict[str, Any]) -> dict[str, Any]:
    """The routes stream their bodies themselves, so OpenAPI must be told what those hold."""
    form = {"type": "object", "properties": {field: schema}, "required": [field]}
    content = {"multipart/form-data": {"schema": form}, **others}
    return {"requestBody": {"required": True, "content": content}}


@router.post(
    "/predict",
    response_model=Answer,
    responses=documented(_DIAGNOSIS, *PREDICTION_ERRORS),
    openapi_extra=_upload("file", _FILE, **{"application/octet-stream": {"schema": _FILE}}),
)
async def predict(request: Request, model: ModelName = None, heatmap: Heatmap = False) -> Json:
    """Name the disease in one photo, sent as the form field `file` or as the raw body."""
    service = Service.authorized(request)
    engine = service.catalog.engine(model)
    with service.admit(request) as admitted:
        upload = await admitted.body.photo()
        [outcome] = await admitted.predict([upload], engine, heatmap)
    if isinstance(outcome, RiceleafError):
        raise outcome
    return Json(answer(upload.filename, outcome, _elapsed(request)))


@router.post(
    "/predict/batch",
    response_model=BatchAnswer,
    responses=documented(
        {"results": [_DIAGNOSIS, _FAILED, _ANSWER], "latency_ms": _LATENCY}, *PREDICTION_ERRORS
    ),
    openapi_extra=_upload("files", {"type": "array", "items": _FILE}),
)
async def predict_batch(
    request: Request, model: ModelName = None, heatmap: Heatmap = False, one_plant: Combine = False
) -> Json:
    """Answer several photos in upload order. A photo that fails gives an error in its place."""
    service = Service.authorized(request)
    engine = service.catalog.engine(model)
    with service.admit(request) as admitted:
        uploads = await admitted.body.photos()
        outcomes = await admitted.predict(uploads, engine, heatmap)
    total = _elapsed(request)
    predictions = [outcome for outcome in outcomes if isinstance(outcome, Prediction)]
    batch = BatchAnswer(results=[], latency_ms=latency(total, predictions))
    for upload, outcome in zip(uploads, outcomes, strict=True):
        if isinstance(outcome, Prediction):
            batch["results"].append(answer(upload.filename, outcome, total))
        else:
            service.metrics.errors.labels(outcome.code).inc()
            batch["results"].append({"filename": upload.filename, "error": problem(outcome)})
    if one_plant:
        batch["combined"] = None
        if predictions:
            decision = engine.bundle.rule.combine([each.scores for each in predictions])
            batch["combined"] = {**verdict(decision), "photos": len(predictions)}
    return Json(batch)


def _elapsed(request: Request) -> float:
    start: float = request.scope["riceleaf.start"]
    return time.perf_counter() - start
