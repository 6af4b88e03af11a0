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
from riceleaf.service.inference.engines.base import self_check, warm_up
from riceleaf.service.inference.engines.torch_engine import TorchEngine

BATCH = 32
RUNS = {"cuda": 30, "cpu": 1}
COLUMNS = ("one image, ms", "images/s")
PARTS = ("tests", "engines", "compile", "http")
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


def timings(run: Callable[[list[Pixels]], object], runs: int) -> list[object]:
    """One image's milliseconds, and a batch's images a second."""
    one, batch = (
        median_seconds(partial(seconds_of, partial(run, [reference_pixels(224)] * n)), runs, 3)
        for n in (1, BATCH)
    )
    return [f"{1000 * one:.2f}", BATCH / batch]


def time_engine(name: str, device: str, jpegs: dict[str, list[Path]]) -> None:
    bundle, runs = named_bundle(name), RUNS[device]
    with BlockingPipeline(bundle, EngineChoice(device, "torch")) as pipeline:  # type: ignore[arg-type]
        warm_up(pipeline.engine)
        eager = partial(eagerly, load_network(bundle).to(device), device)
        rows = [
            ["eager torch", *timings(eager, runs)],
            ["riceleaf", *timings(partial(pipeline.engine.run, alone=False), runs)],
        ]
        for size, paths in jpegs.items():
            seconds = seconds_of(partial(list, pipeline.in_order(paths * runs)))
            rows.append([f"riceleaf, from {size} files", "", len(paths) * runs / seconds])
    print_markdown([f"{name} on {device}", *COLUMNS], rows)


def time_compiled(device: str) -> None:
    """What torch.compile would add under the engine's CUDA graphs, and how long it takes."""
    engine = TorchEngine(named_bundle(MODELS[0]), device, full_precision=device == "cpu")
    engine._network.compile(dynamic=False)
    seconds = seconds_of(partial(self_check, engine))
    row = ["riceleaf, compiled", *timings(partial(engine.run, alone=False), RUNS[device]), seconds]
    print_markdown([f"{MODELS[0]} on {device}", *COLUMNS, "s to compile a batch size"], [row])


def time_engines(photos: Path | None, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        jpegs = {
            f"{size[0]}x{size[1]}": write_jpegs(photos, Path(folder) / str(size), size, 16)
            for size in (SMALL, LARGE)
        }
        for name in MODELS:
            time_engine(name, device, jpegs)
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
    parts = set(arguments.only)
    if arguments.device == "cuda":
        if not torch.cuda.is_available():
            sys.exit("Not measured: there is no CUDA GPU.")
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    else:
        parts -= {"tests", "http"}
    if "tests" in parts:
        files = _TESTS + (_TESTS_WITH_EXPORT if find_spec("openvino") else [])
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu", *files], check=True)
    if "engines" in parts:
        time_engines(arguments.photos, arguments.device)
    if "compile" in parts:
        time_compiled(arguments.device)
    if "http" in parts:
        if not (shutil.which("wrk") and find_spec("mosec")):
            sys.exit("HTTP was not measured: it needs wrk and Mosec.")
        photos = [f"--photos={arguments.photos}"] if arguments.photos else []
        servers.main(["--device=cuda", "--rounds=1", "--seconds=1", *photos])


if __name__ == "__main__":
    main()
