"""The Open Inference Protocol (KServe v2, REST), as an adapter over the same pipeline."""

import json
import math
from functools import partial
from itertools import islice
from typing import NotRequired, TypedDict

from fastapi import APIRouter, Request, Response

from riceleaf.models.errors import RiceleafError
from riceleaf.models.release import VERSION
from riceleaf.service.answers import verdict
from riceleaf.service.errors import UnknownModel
from riceleaf.service.http.responses import PREDICTION_ERRORS, documented
from riceleaf.service.http.routes.status import health
from riceleaf.service.http.state import Service
from riceleaf.service.http.tensors import (
    HEADER_LENGTH,
    InferRequest,
    OutputName,
    Tensor,
    read_request,
    write_response,
)
from riceleaf.service.http.uploads import Upload, too_many_photos
from riceleaf.service.inference.engines.base import Model

router = APIRouter(tags=["Open Inference Protocol"])

_TEXTS: tuple[OutputName, ...] = ("disease_class", "status", "reason", "candidates")


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]


class Live(TypedDict):
    live: bool


class Ready(TypedDict):
    name: NotRequired[str]
    ready: bool


class InferResponse(TypedDict):
    model_name: str
    model_version: str
    id: NotRequired[str]
    outputs: list[Tensor]


def _outputs(photos: int, classes: int) -> dict[OutputName, Tensor]:
    return {
        "probabilities": Tensor(name="probabilities", datatype="FP32", shape=[photos, classes]),
        **{name: Tensor(name=name, datatype="BYTES", shape=[photos]) for name in _TEXTS},
    }


def _metadata(name: str, version: str, classes: int) -> ModelMetadata:
    return {
        "name": name,
        "versions": [version],
        "platform": "riceleaf",
        "inputs": [Tensor(name="image", datatype="BYTES", shape=[-1])],
        "outputs": list(_outputs(-1, classes).values()),
    }


def _engine(request: Request) -> Model:
    engine = Service.authorized(request).catalog.engine(request.path_params["name"])
    served = engine.bundle.card.version
    # Triton counts versions from 1, and its clients ask for that one by habit.
    if request.path_params.get("version", served) not in (served, "1"):
        raise UnknownModel(f"That version is not loaded. The one being served is {served}.")
    return engine


_SERVER = ServerMetadata(name="riceleaf", version=VERSION, extensions=["binary_tensor_data"])


@router.get("/v2", responses=documented(_SERVER, 401, protocol=True))
async def server_metadata(request: Request) -> ServerMetadata:
    Service.authorized(request)
    return _SERVER


@router.get("/v2/health/live", responses=documented({"live": True}, 503, protocol=True))
async def server_live(request: Request) -> Live:
    await health(request)
    return {"live": True}


@router.get("/v2/health/ready", responses=documented({"ready": True}, 503, protocol=True))
async def server_ready(request: Request) -> Ready:
    await health(request)
    return {"ready": True}


async def model_metadata(request: Request) -> ModelMetadata:
    card = _engine(request).bundle.card
    return _metadata(card.name, card.version, len(card.classes))


async def model_ready(request: Request) -> Ready:
    name = _engine(request).bundle.card.name
    await health(request)
    return {"name": name, "ready": True}


async def infer(request: Request) -> Response:
    """Encoded photos in the input `image`, as base64 in JSON or as binary tensor data.

    A null is an empty string, and `candidates` is JSON text. One bad photo fails the call.
    """
    service, engine = Service.of(request), _engine(request)
    card, most = engine.bundle.card, service.settings.max_batch_photos
    with service.admit(request) as admitted:
        body, length = await admitted.body.whole(), request.headers.get(HEADER_LENGTH)
        asked, uploads = await service.pipeline.unpack(
            partial(_unpacked, body, length, most), len(body)
        )
        del body  # The uploads now replace it.
        outcomes = await admitted.predict(uploads, engine, heatmap=False)
    decisions = []
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, RiceleafError):
            raise type(outcome)(f"image[{index}]: {outcome}")
        decisions.append(outcome.decision)
    outputs = _outputs(len(uploads), len(card.classes))
    outputs["probabilities"]["data"] = [p for d in decisions for p in d.probabilities.values()]
    verdicts = [verdict(decision) for decision in decisions]
    for name in _TEXTS:
        outputs[name]["data"] = [_text(each[name]) for each in verdicts]
    model = {"model_name": card.name, "model_version": card.version}
    header, binary = write_response(asked, model, outputs)
    if not binary:
        return Response(header, media_type="application/json")
    headers = {HEADER_LENGTH: str(len(header))}
    return Response(header + binary, headers=headers, media_type="application/octet-stream")


def _unpacked(
    body: bytes, header_length: str | None, most: int
) -> tuple[InferRequest, list[Upload]]:
    asked, photos = read_request(body, header_length)
    count = math.prod(asked.inputs[0].shape)
    if count > most:
        raise too_many_photos(most)
    uploads = [Upload.of(photo) for photo in islice(photos, count + 1)]
    if not uploads or len(uploads) != count:
        raise RiceleafError("The shape of 'image' must be the number of photos, at least one.")
    asked.inputs[0].data = []
    return asked, uploads


def _text(value: object) -> str:
    return json.dumps(value) if isinstance(value, list) else str(value or "")


def _add_model_routes(path: str, *names: str) -> None:
    # Both forms of path share their handlers, which read the names from the request.
    parameters = {
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in names
        ]
    }
    image = {"name": "image", "datatype": "BYTES", "shape": [1], "data": ["/9j/4AAQ..."]}
    schema = {"$ref": "#/components/schemas/InferRequest"}
    body = {"application/json": {"schema": schema, "example": {"inputs": [image]}}}
    status = {"name": "status", "datatype": "BYTES", "shape": [1], "data": ["diagnosed"]}
    inferred = {"model_name": "rice-vit", "model_version": "3f9a1c2e", "outputs": [status]}
    router.get(
        path,
        responses=documented(_metadata("rice-vit", "3f9a1c2e", 6), 401, 404, protocol=True),
        openapi_extra=parameters,
    )(model_metadata)
    router.get(
        f"{path}/ready",
        responses=documented({"name": "rice-vit", "ready": True}, 401, 404, 503, protocol=True),
        openapi_extra=parameters,
    )(model_ready)
    router.post(
        f"{path}/infer",
        response_model=InferResponse,
        responses=documented(inferred, *PREDICTION_ERRORS, protocol=True),
        openapi_extra={**parameters, "requestBody": {"required": True, "content": body}},
    )(infer)


_add_model_routes("/v2/models/{name}", "name")
_add_model_routes("/v2/models/{name}/versions/{version}", "name", "version")
