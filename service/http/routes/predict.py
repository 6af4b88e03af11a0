"""POST /predict, /predict/batch and /combine."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from riceleaf.models.decision.combining import combine
from riceleaf.models.errors import RiceleafError
from riceleaf.models.scores import Scores
from riceleaf.service.answers import (
    Answer,
    FailedPhoto,
    Latency,
    Verdict,
    answer,
    latency,
    problem,
    verdict,
)
from riceleaf.service.errors import InvalidRequest
from riceleaf.service.http.evidence import evidence_of, scores_in
from riceleaf.service.http.language import LANG_PURPOSE, language_headers, language_of
from riceleaf.service.http.responses import PREDICTION_ERRORS, Json, documented
from riceleaf.service.http.state import Service
from riceleaf.service.http.uploads import too_many_photos
from riceleaf.service.http.wrappings import JsonPhoto, check_json_values
from riceleaf.service.inference.engines.base import Model
from riceleaf.service.inference.pipeline import Prediction
from riceleaf.service.text.texts import texts

router = APIRouter(tags=["predict"])

_FLAG = TypeAdapter(bool)
_PARAMETERS = {
    "model": ("string", "A name from /models; else the default."),
    "lang": ("string", LANG_PURPOSE),
    "heatmap": ("boolean", "Add a Grad-CAM overlay for the likeliest class."),
    "preview": ("boolean", "Add a small JPEG of the photo, for a client that cannot show it."),
    "evidence": ("boolean", "Add a short text that stands for the photo in /combine."),
    "combine": ("boolean", "The photos show one plant: add one answer for all."),
}


class Combined(Verdict):
    """`photos` is how many were readable, and `used` the places of those that it rests on."""

    photos: int
    used: list[int]


class Evidence(BaseModel):
    evidence: list[str] = Field(min_length=1)


class BatchAnswer(TypedDict):
    """`combined` is there only when asked for, and null if no photo was readable."""

    results: list[Answer | FailedPhoto]
    combined: NotRequired[Combined | None]
    latency_ms: Latency


_LATENCY = {"total": 12.4, "decode": 1.6, "queue": 0.1, "inference": 9.9}
_ANSWER = {
    "filename": "leaf.jpg",
    "model": "rice-vit",
    "model_version": "3f9a1c2e",
    "status": "uncertain",
    "disease_class": None,
    "confidence": 0.55,
    "probabilities": {"blast": 0.55, "brown_spot": 0.4, "healthy": 0.05},
    "candidates": [
        {"class": "blast", "probability": 0.5},
        {"class": "brown_spot", "probability": 0.36},
    ],
    "reason": "look_alikes",
    "advice": texts().advice["look_alikes"],
    "batch_size": 1,
    "latency_ms": _LATENCY,
}
_DIAGNOSIS = _ANSWER | {
    "status": "diagnosed",
    "disease_class": "blast",
    "confidence": 0.93,
    "probabilities": {"blast": 0.93, "brown_spot": 0.05, "healthy": 0.02},
    "candidates": [{"class": "blast", "probability": 0.9}],
    "reason": None,
    "advice": None,
}
_COMBINED = {name: _ANSWER[name] for name in Verdict.__annotations__} | {"photos": 2, "used": [1]}
_FAILED = {"filename": "b.txt", "error": {"code": "not_a_photo", "message": "Not a photo."}}
_FILE = {"type": "string", "format": "binary"}
_OTHER_BODIES = {
    "application/octet-stream": {"schema": _FILE},
    "application/json": {
        "schema": JsonPhoto.model_json_schema(),
        "example": {"image": "data:image/jpeg;base64,/9j/4AAQ..."},
    },
}
_OF_ONE_PHOTO = [name for name in _PARAMETERS if name != "combine"]
_OF_EVIDENCE = ["model", "lang"]


def _form(field: str, schema: object) -> dict[str, object]:
    form = {"type": "object", "properties": {field: schema}, "required": [field]}
    return {"multipart/form-data": {"schema": form}}


def _request(parameters: Collection[str], content: object) -> dict[str, Any]:
    """What a route takes, for OpenAPI.

    The routes read requests themselves. FastAPI would spool uploads to disk, and its query
    handling is a quarter of the event loop's work.
    """
    return {
        "parameters": [
            {"name": name, "in": "query", "description": purpose, "schema": {"type": kind}}
            for name, (kind, purpose) in _PARAMETERS.items()
            if name in parameters
        ],
        "requestBody": {"required": True, "content": content},
    }


@dataclass(frozen=True)
class _Asked:
    """What a request's key, parameters and headers ask for."""

    service: Service
    engine: Model
    language: str
    flags: set[str]  # Those that are true.

    @classmethod
    def by(cls, request: Request, known: Collection[str]) -> "_Asked":
        service, flags = Service.authorized(request), set()
        for name, value in request.query_params.items():
            if name not in known:  # A mistyped one would give another model's answer, unnoticed.
                raise InvalidRequest(
                    f"There is no parameter {name[:40]!r}. Use {', '.join(known)}."
                )
            try:
                if _PARAMETERS[name][0] == "boolean" and _FLAG.validate_python(value):
                    flags.add(name)
            except ValidationError:
                raise InvalidRequest(f"The parameter '{name}' must be true or false.") from None
        engine = service.catalog.engine(request.query_params.get("model"))
        return cls(service, engine, language_of(request), flags)

    @property
    def pictures(self) -> tuple[bool, bool]:
        return "heatmap" in self.flags, "preview" in self.flags

    def answer(self, filename: str | None, prediction: Prediction, total: float) -> Answer:
        result = answer(filename, prediction, total, self.language)
        if "evidence" in self.flags:
            result["evidence"] = evidence_of(prediction.scores, self.engine.bundle)
        return result

    def combined(self, photos: dict[int, Scores]) -> Combined:
        """`photos` are by their place in the request."""
        rule = self.engine.bundle.rule
        decision = combine(rule, list(photos.values()))
        judged = (n for n, each in photos.items() if rule.decide(each).judges_a_plant)
        used = list(judged) if decision.judges_a_plant else []
        return {**verdict(decision, self.language), "photos": len(photos), "used": used}

    def response(self, body: object) -> Json:
        return Json(body, headers=language_headers(self.language))


@router.post(
    "/predict",
    response_model=Answer,
    responses=documented(_DIAGNOSIS, *PREDICTION_ERRORS),
    openapi_extra=_request(_OF_ONE_PHOTO, _form("file", _FILE) | _OTHER_BODIES),
)
async def predict(request: Request) -> Json:
    """Name the disease in one photo, sent as the form field `file`, the raw body or JSON."""
    asked = _Asked.by(request, _OF_ONE_PHOTO)
    with asked.service.admit(request) as admitted:
        upload = await admitted.photo()
        [outcome] = await admitted.predict([upload], asked.engine, *asked.pictures)
    if isinstance(outcome, RiceleafError):
        raise outcome
    return asked.response(asked.answer(upload.filename, outcome, _elapsed(request)))


@router.post(
    "/predict/batch",
    response_model=BatchAnswer,
    responses=documented(
        {"results": [_DIAGNOSIS, _FAILED, _ANSWER], "latency_ms": _LATENCY}, *PREDICTION_ERRORS
    ),
    openapi_extra=_request(_PARAMETERS, _form("files", {"type": "array", "items": _FILE})),
)
async def predict_batch(request: Request) -> Json:
    """Answer several photos in upload order. A photo that fails gives an error in its place."""
    asked = _Asked.by(request, _PARAMETERS)
    with asked.service.admit(request) as admitted:
        uploads = await admitted.body.photos()
        outcomes = await admitted.predict(uploads, asked.engine, *asked.pictures)
    total = _elapsed(request)
    read = {place: each for place, each in enumerate(outcomes) if isinstance(each, Prediction)}
    batch = BatchAnswer(results=[], latency_ms=latency(total, list(read.values())))
    for upload, outcome in zip(uploads, outcomes, strict=True):
        if isinstance(outcome, Prediction):
            batch["results"].append(asked.answer(upload.filename, outcome, total))
        else:
            asked.service.metrics.errors.labels(outcome.code).inc()
            batch["results"].append({"filename": upload.filename, "error": problem(outcome)})
    if "combine" in asked.flags:
        scores = {place: each.scores for place, each in read.items()}
        batch["combined"] = asked.combined(scores) if scores else None
    return asked.response(batch)


@router.post(
    "/combine",
    response_model=Combined,
    responses=documented(_COMBINED, 400, 401, 404, 408, 409, 413, 422, 503),
    openapi_extra=_request(
        _OF_EVIDENCE,
        {
            "application/json": {
                "schema": Evidence.model_json_schema(),
                "example": {"evidence": ["3f9a1c2e..AACAPw...", "3f9a1c2e..zcxMvg..."]},
            }
        },
    ),
)
async def combine_answers(request: Request) -> Json:
    """One answer for photos of one plant that were answered before, from their `evidence`."""
    asked = _Asked.by(request, _OF_EVIDENCE)
    most = asked.service.settings.max_batch_photos

    def combined(body: bytes) -> Combined:
        check_json_values(body)
        try:
            given = Evidence.model_validate_json(body).evidence
        except ValidationError:
            raise InvalidRequest('Send {"evidence": [...]} as JSON, a text a photo.') from None
        if len(given) > most:
            raise too_many_photos(most)
        return asked.combined({n: scores_in(x, asked.engine.bundle) for n, x in enumerate(given)})

    with asked.service.admit(request) as admitted:
        body = await admitted.body.whole()
        return asked.response(
            await asked.service.pipeline.unpack(lambda: combined(body), len(body))
        )


def _elapsed(request: Request) -> float:
    start: float = request.scope["riceleaf.start"]
    return time.perf_counter() - start
