"""The Open Inference Protocol's wire format: JSON, then any binary tensors."""

import struct
from collections.abc import Iterator
from typing import Any, Literal, NotRequired, TypedDict, get_args

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from pydantic_core import to_json

from riceleaf.models.errors import RiceleafError, first_fault
from riceleaf.service.http.wrappings import check_json_values, from_base64

HEADER_LENGTH = "Inference-Header-Content-Length"
OutputName = Literal["probabilities", "disease_class", "status", "reason", "candidates"]
_LENGTH = struct.Struct("<I")


class InputParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None


class Input(BaseModel):
    name: Literal["image"]
    datatype: Literal["BYTES"]
    shape: list[NonNegativeInt] = Field(min_length=1, max_length=2)
    data: list[str | list[str]] = Field([], description="The photos in base64, unless binary.")
    parameters: InputParameters = InputParameters()


class OutputParameters(BaseModel):
    binary_data: bool | None = None
    classification: Literal[0] = 0  # Triton's top-k extension is not offered.


class RequestedOutput(BaseModel):
    name: OutputName
    parameters: OutputParameters = OutputParameters()


class RequestParameters(BaseModel):
    binary_data_output: bool = False


class InferRequest(BaseModel):
    id: str | None = None
    inputs: list[Input] = Field(min_length=1, max_length=1)
    outputs: list[RequestedOutput] = Field([], max_length=len(get_args(OutputName)))
    parameters: RequestParameters = RequestParameters()


class Tensor(TypedDict):
    name: str
    datatype: str
    shape: list[int]
    data: NotRequired[list[float] | list[str]]
    parameters: NotRequired[dict[str, int]]


def read_request(body: bytes, header_length: str | None) -> tuple[InferRequest, Iterator[bytes]]:
    """The request, and its photos one by one."""
    try:
        split = len(body) if header_length is None else int(header_length)
    except ValueError:
        raise RiceleafError(f"{HEADER_LENGTH} is not a number.") from None
    header = body[:split]
    check_json_values(header)
    try:
        request = InferRequest.model_validate_json(header)
    except ValidationError as error:
        raise RiceleafError(f"The request is wrong at {first_fault(error)}.") from None
    return request, _photos(request.inputs[0], memoryview(body)[split:])


def _photos(image: Input, binary: memoryview) -> Iterator[bytes]:
    if image.parameters.binary_data_size is None:
        for row in image.data:
            yield from map(from_base64, [row] if isinstance(row, str) else row)
        return
    if image.parameters.binary_data_size != len(binary):
        raise RiceleafError("binary_data_size is not the number of bytes after the JSON.")
    while binary:
        end = _LENGTH.size + int.from_bytes(binary[: _LENGTH.size], "little")
        if end > len(binary):
            raise RiceleafError("A photo's length runs past the end of the binary data.")
        yield bytes(binary[_LENGTH.size : end])
        binary = binary[end:]


def write_response(
    request: InferRequest, header: dict[str, Any], outputs: dict[OutputName, Tensor]
) -> tuple[bytes, bytes]:
    """The JSON, and the binary data of the outputs that were asked for that way."""
    tensors, binary = [], b""
    for wanted in request.outputs or [RequestedOutput(name=name) for name in outputs]:
        tensor = outputs[wanted.name].copy()
        as_binary = wanted.parameters.binary_data
        if request.parameters.binary_data_output if as_binary is None else as_binary:
            packed = _pack(tensor["datatype"], tensor.pop("data"))
            tensor["parameters"] = {"binary_data_size": len(packed)}
            binary += packed
        tensors.append(tensor)
    identity = {} if request.id is None else {"id": request.id}
    return to_json({**header, **identity, "outputs": tensors}), binary


def _pack(datatype: str, data: list[float] | list[str]) -> bytes:
    if datatype == "FP32":
        return np.array(data, "<f4").tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in (str(x).encode() for x in data))
