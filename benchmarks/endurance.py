"""Overload, then a long soak with photos of many sizes, watching memory. Needs wrk."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.harness import (
    LARGE,
    RICELEAF,
    SMALL,
    Server,
    load,
    print_markdown,
    started,
    write_jpegs,
)

SOAK_SIZES = {(256, 256): 80, (300, 400): 60, SMALL: 50, (1280, 960): 9, LARGE: 1}
LONGEST_SOAK_SECONDS = 3600


def megabytes(server: Server) -> float:
    host = psutil.Process(server.pid)
    return sum(each.memory_info().rss for each in [host, *host.children()]) / 1e6


def overload(server: Server, photos: list[Path], clients: int) -> list[object]:
    """Clients that retry at once, ignoring Retry-After, beside one that times its own requests."""
    peak, slowest_probe, accepted = 0.0, 0.0, [0.0]

    def watch_accepted() -> None:
        while not flood.done():
            response = server.client.post("/predict", content=photos[0].read_bytes())
            if response.is_success:
                accepted.append(response.json()["latency_ms"]["total"])
            time.sleep(0.02)

    with ThreadPoolExecutor() as pool:
        flood = pool.submit(load, server, "/predict", photos, clients, 10)
        watchers = [pool.submit(watch_accepted) for _ in range(4)]
        while not flood.done():
            probe = server.client.get("/health/ready").raise_for_status()
            slowest_probe = max(slowest_probe, 1000 * probe.elapsed.total_seconds())
            peak = max(peak, megabytes(server))
            time.sleep(0.1)
    for watcher in watchers:
        watcher.result()
    result = flood.result()
    slowest = max(result.p99_ms, *accepted)
    return [
        result.per_second,
        result.refused / 10,
        result.socket_errors,
        slowest,
        slowest_probe,
        peak,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        photos = {
            size: write_jpegs(None, Path(name) / str(size), size, count)
            for size, count in SOAK_SIZES.items()
        }
        with started([*RICELEAF, "serve"]) as server:
            header = ["", "200/s", "503/s", "resets", "slowest ms", "slowest probe ms", "peak MB"]
            print_markdown(
                header,
                [
                    ["400 clients, 640x480", *overload(server, photos[SMALL], 400)],
                    ["200 clients, 12 MP", *overload(server, photos[LARGE], 200)],
                ],
            )
        mixed = [path for paths in photos.values() for path in paths]
        with started([*RICELEAF, "serve"]) as server:
            rows: list[list[object]] = []
            sent, deadline = 0.0, time.monotonic() + LONGEST_SOAK_SECONDS
            while sent < arguments.requests and time.monotonic() < deadline:
                for query, seconds in (("model=ab-se-densenet", 19), ("heatmap=true", 1)):
                    run = load(server, f"/predict?{query}", mixed, 16, seconds)
                    if run.refused or run.socket_errors:
                        raise RuntimeError(f"Requests failed: {run}")
                    sent += run.per_second * seconds
                rows.append([round(sent), megabytes(server)])
            print_markdown(["requests", "MB"], rows)


if __name__ == "__main__":
    main()
