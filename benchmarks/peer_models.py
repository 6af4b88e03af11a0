"""What the other servers run: the same weights and decision rule, with usual tools or with ours."""

import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from riceleaf.models.bundle import Bundle
from riceleaf.models.photo.decoding import Photo, Pixels
from riceleaf.models.photo.quality import Flaw, flaw_of
from riceleaf.models.scores import Scores, split_scores
from riceleaf.models.shelf import SHIPPED
from riceleaf.service.answers import Verdict, verdict

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


TORCH_DEVICES = {"torch": "cpu", "cuda": "cuda"}
SIDE = 224
Input = tuple[Pixels, Flaw | None]


def decode(runtime: str, data: bytes) -> Input:
    if runtime == "ours":
        photo = Photo(data, SIDE)
        return (pixels := photo.pixels()), flaw_of(pixels, photo.long_side)
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB").resize((SIDE, SIDE))), None


class PeerModel:
    def __init__(self, name: str, runtime: str, threads: int, onnx: Path) -> None:
        self._bundle = Bundle(SHIPPED / name)
        self._runtime = runtime
        if runtime in TORCH_DEVICES:
            from riceleaf.models.networks.weights import load_network

            self._network = load_network(self._bundle).to(TORCH_DEVICES[runtime])
        elif runtime == "onnx":
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            self._session = onnxruntime.InferenceSession(onnx, options)
        else:
            from riceleaf.service.inference.engines.base import warm_up
            from riceleaf.service.inference.engines.openvino_engine import OpenVinoEngine

            self._engine = OpenVinoEngine(self._bundle, threads, full_precision=False)
            warm_up(self._engine)

    def answer(self, photos: Sequence[Input]) -> list[Verdict]:
        pixels, flaws = zip(*photos, strict=True)
        return [
            verdict(self._bundle.rule.decide(scores._replace(flaw=flaw)))
            for scores, flaw in zip(self._scores(pixels), flaws, strict=True)
        ]

    def _scores(self, photos: Sequence[Pixels]) -> list[Scores]:
        if self._runtime == "onnx":
            return split_scores(*self._session.run(None, {"pixels": np.stack(photos)}))
        if device := TORCH_DEVICES.get(self._runtime):
            import torch

            with torch.inference_mode(), torch.autocast(device, enabled=device == "cuda"):
                outputs = self._network(torch.from_numpy(np.stack(photos)).to(device))
            return split_scores(*(output.float().cpu().numpy() for output in outputs))
        scores: list[Scores] = []
        while rest := photos[len(scores) :]:
            scores += self._engine.run(rest[: self._engine.take(len(rest))], alone=True)
        return scores


def export_onnx(name: str, path: Path) -> None:
    import torch

    from riceleaf.models.networks.weights import load_network

    bundle = Bundle(SHIPPED / name)
    example = torch.zeros(2, bundle.card.side, bundle.card.side, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            load_network(bundle),
            (example,),
            path,
            input_names=["pixels"],
            dynamic_shapes=[{0: "batch"}],
            verbose=False,
        )
