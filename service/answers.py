"""The JSON of an answer, for HTTP, the command line and the library."""

import base64
from typing import NotRequired, TypedDict

from riceleaf.models.decision.rule import Decision, Reason, Status
from riceleaf.models.errors import RiceleafError
from riceleaf.service.inference.pipeline import Prediction
from riceleaf.service.text.texts import ENGLISH, texts


class Latency(TypedDict):
    """Milliseconds. `inference` is the whole batch's time, and `total` includes the upload."""

    total: float
    decode: float
    queue: float
    inference: float


# Its probability is against every output, so a photo's candidates need not sum to 1.
Candidate = TypedDict("Candidate", {"class": str, "probability": float})


class Verdict(TypedDict):
    """`disease_class` is null unless `status` is `diagnosed`; else `reason` says why."""

    status: Status
    disease_class: str | None
    confidence: float
    probabilities: dict[str, float]
    candidates: list[Candidate]
    reason: Reason | None
    advice: str | None


class Answer(Verdict):
    """The last three are there only when asked for. The pictures are JPEGs, as data URLs."""

    filename: str | None
    model: str
    model_version: str
    batch_size: int
    latency_ms: Latency
    heatmap: NotRequired[str]
    preview: NotRequired[str]
    evidence: NotRequired[str]


class Problem(TypedDict):
    code: str
    message: str


class FailedPhoto(TypedDict):
    filename: str | None
    error: Problem


def verdict(decision: Decision, language: str = ENGLISH) -> Verdict:
    return {
        "status": decision.status,
        "disease_class": decision.disease_class,
        "confidence": decision.confidence,
        "probabilities": decision.probabilities,
        "candidates": [
            {"class": name, "probability": decision.chances[name]} for name in decision.candidates
        ],
        "reason": decision.reason,
        "advice": texts(language).advice[decision.reason] if decision.reason else None,
    }


def candidates_text(candidates: list[Candidate]) -> str:
    """For one cell of a table."""
    return " | ".join(f"{each['class']} {each['probability']:.2f}" for each in candidates)


def latency(total: float, predictions: list[Prediction]) -> Latency:
    """Each stage's longest time among `predictions`."""

    def longest(stage: str) -> float:
        return round(1000 * max((p.seconds[stage] for p in predictions), default=0), 2)

    return {
        "total": round(1000 * total, 2),
        "decode": longest("decode"),
        "queue": longest("queue"),
        "inference": longest("inference"),
    }


def answer(
    filename: str | None, prediction: Prediction, total: float, language: str = ENGLISH
) -> Answer:
    result: Answer = {
        "filename": filename,
        "model": prediction.card.name,
        "model_version": prediction.card.version,
        **verdict(prediction.decision, language),  # type: ignore[typeddict-item]
        "batch_size": prediction.batch_size,
        "latency_ms": latency(total, [prediction]),
    }
    if prediction.heatmap:
        result["heatmap"] = _data_url(prediction.heatmap)
    if prediction.preview:
        result["preview"] = _data_url(prediction.preview)
    return result


def _data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def problem(error: RiceleafError) -> Problem:
    return {"code": error.code, "message": str(error)}
