"""Checks and times the CUDA path. With --device cpu it only rehearses its timings.

It needs torch, torchvision, timm, adabound, pytest and the server's packages, but not OpenVINO.
With Mosec and wrk it compares the servers too.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torchvision.io import decode_jpeg, read_file

from benchmarks import servers
from benchmarks.harness import LARGE, MODELS, SMALL, print_markdown, write_jpegs
from riceleaf.models.networks.weights import load_network
from riceleaf.models.photo.decoding import Pixels
from riceleaf.models.scores import reference_pixels
from riceleaf.models.shelf import named_bundle
from riceleaf.models.timing import median_seconds, seconds_of
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.blocking import BlockingPipeline
from riceleaf.service.inference.engines.base import warm_up

BATCH = 32
PARTS = ("tests", "engines", "http")
_TESTS = ["tests/service/test_engines.py", "tests/training/test_gpu_steps.py"]
_TESTS_WITH_EXPORT = ["tests/training/test_training.py"]


def eagerly(
    network: Callable[..., tuple[torch.Tensor, ...]], device: str, photos: list[Pixels]
) -> None:
    with torch.inference_mode(), torch.autocast(device, enabled=device == "cuda"):
        for output in network(torch.from_numpy(np.stack(photos)).to(device)):
            output.cpu()


def with_nvjpeg(files: list[torch.Tensor], device: str) -> None:
    """Decoding and shrinking alone, with none of the service's checks."""
    pictures = decode_jpeg(files, device=device)
    resize = partial(torch.nn.functional.interpolate, size=224, mode="bicubic", antialias=True)
    torch.cat([resize(each[None].float()) for each in pictures])[0, 0, 0, 0].item()


def time_engine(name: str, device: str, jpegs: dict[str, list[Path]], runs: int) -> None:
    bundle, photo = named_bundle(name), reference_pixels(224)
    rows: list[list[object]] = []
    with BlockingPipeline(bundle, EngineChoice(device, "torch")) as pipeline:  # type: ignore[arg-type]
        warm_up(pipeline.engine)
        contenders: dict[str, Callable[[list[Pixels]], object]] = {
            "eager torch": partial(eagerly, load_network(bundle).to(device), device),
            "riceleaf": partial(pipeline.engine.run, alone=False),
        }
        for label, run in contenders.items():
            one, batch = (
                median_seconds(partial(seconds_of, partial(run, [photo] * n)), runs, warm_up=3)
                for n in (1, BATCH)
            )
            rows.append([label, f"{1000 * one:.2f}", BATCH / batch])
        for size, paths in jpegs.items():
            seconds = seconds_of(partial(list, pipeline.in_order(paths * runs)))
            rows.append([f"riceleaf, from {size} files", "", len(paths) * runs / seconds])
    print_markdown([f"{name} on {device}", "one image, ms", "images/s"], rows)


def time_engines(photos: Path | None, device: str) -> None:
    runs = 30 if device == "cuda" else 1
    with tempfile.TemporaryDirectory() as folder:
        jpegs = {
            f"{size[0]}x{size[1]}": write_jpegs(photos, Path(folder) / str(size), size, 16)
            for size in (SMALL, LARGE)
        }
        for name in MODELS:
            time_engine(name, device, jpegs, runs)
        rows = []
        for size, paths in jpegs.items():
            decode = partial(with_nvjpeg, [read_file(str(path)) for path in paths], device)
            rows.append([size, len(paths) / median_seconds(partial(seconds_of, decode), 3, 1)])
        print_markdown(["torchvision's decode_jpeg", "images/s"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--photos", type=Path, help="a folder of photos to make the JPEGs from")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    parts = set(arguments.only) if arguments.device == "cuda" else {"engines"}
    if arguments.device == "cuda":
        if not torch.cuda.is_available():
            sys.exit("Not measured: there is no CUDA GPU.")
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    if "tests" in parts:
        files = _TESTS + (_TESTS_WITH_EXPORT if find_spec("openvino") else [])
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu", *files], check=True)
    if "engines" in parts:
        time_engines(arguments.photos, arguments.device)
    if "http" in parts:
        if not (shutil.which("wrk") and find_spec("mosec")):
            sys.exit("HTTP was not measured: it needs wrk and Mosec.")
        photos = [f"--photos={arguments.photos}"] if arguments.photos else []
        servers.main(["--device=cuda", "--rounds=1", "--seconds=1", *photos])


if __name__ == "__main__":
    main()
