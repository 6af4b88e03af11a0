"""Photos to send, servers on loopback, and bounded load from wrk."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
from PIL import Image, ImageChops

from riceleaf.models.cores import usable_cores
from riceleaf.models.files import photo_files
from riceleaf.models.photo.resizing import bicubic
from riceleaf.models.scores import reference_pixels
from riceleaf.models.tables import markdown_table

SMALL, LARGE = (640, 480), (4000, 3000)
MODELS = ("rice-vit", "ricedra-net", "ab-se-densenet")
RICELEAF = [sys.executable, "-m", "riceleaf"]


def enlarged(picture: Image.Image, size: tuple[int, int], seed: int) -> Image.Image:
    """With a sensor's grain, without which a 12 MP JPEG is a tenth of a phone's size."""
    grain = np.random.default_rng(seed).integers(0, 13, size[::-1], np.uint8)
    smooth = bicubic(picture.convert("RGB"), *size)
    return ImageChops.add(smooth, Image.fromarray(grain).convert("RGB"), offset=-6)


def encoded(picture: Image.Image, kind: str = "JPEG") -> bytes:
    saved = io.BytesIO()
    picture.save(saved, kind, quality=90)
    return saved.getvalue()


def write_jpegs(source: Path | None, folder: Path, size: tuple[int, int], count: int) -> list[Path]:
    """Distinct JPEGs made from the photos in `source`, or from a drawn one."""
    originals = list(photo_files(source)) if source else []
    folder.mkdir(parents=True)

    def write(index: int) -> None:
        picture = (
            Image.open(originals[index % len(originals)])
            if originals
            else Image.fromarray(reference_pixels(480))
        )
        (folder / f"{index}.jpg").write_bytes(encoded(enlarged(picture, size, index)))

    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(write, range(count)))
    return sorted(folder.iterdir())


class Server(NamedTuple):
    client: httpx.Client
    pid: int
    ready_seconds: float


@contextmanager
def started(command: Sequence[str], ready_path: str = "/health/ready") -> Iterator[Server]:
    """Runs `command --port N` until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
    start = time.perf_counter()
    process = subprocess.Popen(
        [*command, "--port", str(port)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while not _answers(client, ready_path):
            if process.poll() is not None or time.perf_counter() - start > 180:
                raise RuntimeError(f"{' '.join(command)} did not start")
            time.sleep(0.02)
        yield Server(client, process.pid, time.perf_counter() - start)
    finally:
        client.close()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Peers start workers of their own.
        process.wait()


def _answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


class Load(NamedTuple):
    per_second: float  # Answers with status 200.
    p50_ms: float
    p99_ms: float
    refused: int
    socket_errors: int


def load(
    server: Server, path: str, photos: Sequence[Path], clients: int, seconds: int, form: bool = True
) -> Load:
    url = server.client.base_url.join(path)
    command = [
        "wrk",
        f"--threads={min(clients, 1 + usable_cores() // 8)}",
        f"--connections={clients}",
        f"--duration={seconds}s",
    ]
    command += ["--timeout=60s", f"--script={Path(__file__).with_name('photos.lua')}", str(url)]
    command += ["--", "form" if form else "raw", *map(str, photos)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Load(**json.loads(printed.splitlines()[-1]))


def print_markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    print(markdown_table(header, cells), flush=True)
