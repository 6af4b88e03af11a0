"""A bundle on disk: a folder with a card, weights, a graph and what it kept of its data."""

import gzip
import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from riceleaf.models.card import FORMAT_VERSION, OLDEST_FORMAT, Card
from riceleaf.models.decision.prototypes import Prototypes
from riceleaf.models.decision.rule import DecisionRule
from riceleaf.models.errors import BundleError, first_fault
from riceleaf.models.files import written_whole
from riceleaf.models.scores import Floats

CARD = "card.json"
WEIGHTS = "weights.safetensors"
GRAPH = "graph.xml.gz"
GRAPH_WEIGHTS = "graph.bin"
KEPT = "kept.safetensors"
PROTOTYPES = "prototypes.safetensors"
NEEDED_FILES = (WEIGHTS, GRAPH, GRAPH_WEIGHTS)
FILES = (*NEEDED_FILES, KEPT, PROTOTYPES)


@dataclass(frozen=True)
class Kept:
    """What a bundle remembers of the photos that it was trained on."""

    MOST_OF_A_LABEL: ClassVar[int] = 100

    features: Floats  # Of typical photos, so that fine-tuning can keep their answers.
    fingerprints: NDArray[np.uint8]  # Of all, so that an evaluation can leave them out.

    def to_bytes(self) -> bytes:
        features, fingerprints = (
            self.features.astype(np.float16),
            np.unique(self.fingerprints, axis=0),
        )
        return safetensors.numpy.save({"features": features, "fingerprints": fingerprints})


class Bundle:
    """Opening one checks that it is whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.card = card = read_card(folder)
        for name in FILES:
            if name in NEEDED_FILES or name in card.files:
                with _opened(folder, name) as file:
                    self._check(name, hashlib.file_digest(file, "sha256").hexdigest())
        has_prototypes = PROTOTYPES in card.files
        prototypes = Prototypes.from_bytes(self.read(PROTOTYPES)) if has_prototypes else None
        self.rule = DecisionRule(card.classes, card.no_class_labels, card.calibration, prototypes)

    @property
    def kept(self) -> Kept | None:
        """None in format 3."""
        if KEPT not in self.card.files:
            return None
        tensors = safetensors.numpy.load(self.read(KEPT))
        return Kept(tensors["features"].astype(np.float32), tensors["fingerprints"])

    def read(self, name: str) -> bytes:
        with _opened(self.folder, name) as file:
            data = file.read()
        self._check(name, sha256(data))
        return data

    def read_graph(self) -> tuple[str, Any]:
        """The layers and the weights, for OpenVINO's `read_model`.

        Offsets past the end of the graph's own weights point into torch's, which are stored once.
        """
        from riceleaf.models.quiet_openvino import openvino  # A GPU has no need of it.

        with _opened(self.folder, GRAPH_WEIGHTS) as own, _opened(self.folder, WEIGHTS) as shared:
            sizes = [os.fstat(file.fileno()).st_size for file in (own, shared)]
            weights = openvino.Tensor(openvino.Type.u8, [sum(sizes)])  # The graph makes no copy.
            parts = np.split(weights.data, sizes[:1])
            for name, file, part in zip(
                (GRAPH_WEIGHTS, WEIGHTS), (own, shared), parts, strict=True
            ):
                file.readinto(part.data)
                self._check(name, sha256(part.data))
        return gzip.decompress(self.read(GRAPH)).decode(), weights

    def _check(self, name: str, digest: str) -> None:
        if digest != self.card.files.get(name):
            raise BundleError(
                f"The bundle {self.folder} is damaged: {name} does not match its card. "
                "Copy it again."
            )


def sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def stamp(folder: Path) -> list[tuple[int, int, int]]:
    """Changes whenever one of the bundle's files does."""
    stats = [path.stat() for name in (CARD, *FILES) if (path := folder / name).exists()]
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats]


def write_bundle(folder: Path, card: Card, files: dict[str, bytes]) -> None:
    with written_whole(folder) as staging:
        for name, data in {**files, CARD: card.model_dump_json(indent=2).encode() + b"\n"}.items():
            with (staging / name).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())


@contextmanager
def _opened(folder: Path, name: str) -> Iterator[io.BufferedReader]:
    try:
        with (folder / name).open("rb") as file:
            yield file
    except OSError as error:
        raise BundleError(
            f"{name} of the bundle {folder} cannot be read: {error.strerror}."
        ) from None


def read_card(folder: Path) -> Card:
    try:
        with _opened(folder, CARD) as file:
            fields = json.load(file)
        version = fields["format_version"]
        if version > FORMAT_VERSION:
            raise BundleError(
                f"The bundle {folder} has format {version}, and this riceleaf reads up to "
                f"{FORMAT_VERSION}. Upgrade riceleaf."
            )
        if version < OLDEST_FORMAT:
            raise BundleError(
                f"The bundle {folder} has the unreleased format {version}. Train it again."
            )
        return Card.model_validate(fields)
    except ValidationError as error:
        cause = first_fault(error)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}"
    raise BundleError(f"The bundle {folder} has a damaged {CARD} ({cause}).")
