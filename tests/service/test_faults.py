import contextlib
import copy
import itertools
import select
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from riceleaf.models.card import FORMAT_VERSION
from riceleaf.models.cores import usable_cores
from riceleaf.service.inference.batch_runner import Job
from riceleaf.service.inference.batcher import Batcher
from riceleaf.service.inference.decoding import MemoryBudget
from riceleaf.service.tally import Tally
from tests.helpers.bundles import MODELS, SMALL, edit_card
from tests.helpers.client import PHOTO, batch, code, steady_traffic
from tests.helpers.pictures import jpeg, leaf, saved
from tests.helpers.servers import (
    environment,
    eventually,
    metric,
    raw_post,
    serving,
    serving_here,
)


@contextlib.contextmanager
def held_engine(client):
    """Stops every batch at the engine's door until the block ends. Yields the batches' sizes."""
    engine = client.service.catalog.engine(None)
    run, gate, sizes = engine.run, threading.Event(), []

    def held(photos, alone):
        sizes.append(len(photos))
        gate.wait(60)
        return run(photos, alone)

    engine.run = held
    try:
        yield sizes
    finally:
        gate.set()


@pytest.fixture
def here():
    with serving_here(models=SMALL, device="cpu") as client:
        yield client


def occupy_lanes(client, pool, sizes):
    """One request in each lane, so that later ones must queue."""
    requests = []
    for count in range(1, usable_cores() + 1):
        requests.append(pool.submit(client.post, "/predict", content=PHOTO))
        eventually(lambda count=count: len(sizes) == count)
    return requests


def test_queued_requests_share_a_batch(here):
    count, photo = 8 * usable_cores(), jpeg(0, (64, 48))
    with ThreadPoolExecutor(2 * count) as pool:
        with held_engine(here) as sizes:
            running = len(occupy_lanes(here, pool, sizes))
            queued = [pool.submit(here.post, "/predict", content=photo) for _ in range(count)]
            eventually(lambda: metric(here, "riceleaf_queue_depth") == running + count)
        assert max(each.result().json()["batch_size"] for each in queued) == 4


def test_off_the_cpu_one_lane_takes_all_that_was_decoded_meanwhile():
    engine = SimpleNamespace(batch_sizes=(1, 32), take=lambda waiting: min(waiting, 32))
    gate, sizes = threading.Event(), []
    batcher = Batcher(2, 1, False, lambda batch: (sizes.append(len(batch)), gate.wait(60)))

    def decode():
        return batcher.submit(lambda: batcher.queue(Job(engine, None, Future())))

    decode()
    eventually(lambda: sizes)
    wait([decode() for _ in range(40)])
    gate.set()
    batcher.close()
    assert sizes == [1, 32, 8]


def test_abandoned_requests_never_reach_the_engine(here):
    with ThreadPoolExecutor(usable_cores()) as pool, held_engine(here) as sizes:
        staying = len(occupy_lanes(here, pool, sizes))
        leaving = [raw_post(here, "/predict", len(PHOTO), PHOTO) for _ in range(6)]
        eventually(lambda: metric(here, "riceleaf_queue_depth") == staying + 6)
        for connection in leaving:
            connection.close()
        eventually(lambda: metric(here, "riceleaf_errors_total", code="client_gone") == 6)
    assert here.post("/predict", content=PHOTO).is_success
    assert sum(sizes) == staying + 1


def test_a_full_queue_refuses_at_once_and_recovers():
    limits = {"max_queue_photos": 4, "max_batch_photos": 4}
    with serving_here(models=SMALL, **limits) as client, ThreadPoolExecutor() as pool:
        with held_engine(client):
            accepted = pool.submit(batch, client, *[PHOTO] * 4)
            eventually(lambda: metric(client, "riceleaf_queue_depth") == 4)
            refused = client.post("/predict", content=PHOTO)
            assert (*code(refused), refused.headers["retry-after"]) == (503, "overloaded", "1")
            assert client.get("/health/ready").is_success
        assert accepted.result().is_success
        assert client.post("/predict", content=PHOTO).is_success


def test_200_clients_with_12_mp_photos_get_200_or_503_in_under_1_gb():
    photo = jpeg(0, (4000, 3000)).ljust(4_000_000)  # Padded to a real phone photo's size.
    with serving(device="cpu", max_queue_photos=128) as client, ThreadPoolExecutor(200) as pool:

        def send():
            with raw_post(client, "/predict", len(photo), b"", "Connection: close\r\n") as sent:
                sent.settimeout(120)
                sent.sendall(photo)
                return b"".join(iter(lambda: sent.recv(4096), b""))

        requests, peak = [pool.submit(send) for _ in range(600)], 0
        while not all(request.done() for request in requests):
            assert client.get("/health/ready").is_success
            peak = max(peak, psutil.Process(client.process.pid).memory_info().rss)
            time.sleep(0.05)
    heads = [request.result() for request in requests]
    assert {head[9:12] for head in heads} == {b"200", b"503"}
    assert all(b"retry-after: 1" in head for head in heads if head[9:12] == b"503")
    assert peak < 10**9


def test_under_mixed_load_every_answer_belongs_to_its_photo_and_model(client):
    photos = [saved(leaf(seed, spots=(seed * 30, 250 - seed * 30, 90))) for seed in range(8)]

    def ask(job):
        model, seed = job
        if seed is None:
            return code(client.post(f"/predict?model={model}", content=PHOTO[:999]))
        answer = client.post(f"/predict?model={model}", content=photos[seed]).json()
        assert answer["model"] == model
        return np.log(list(answer["probabilities"].values()))

    jobs = [(model, seed) for seed in range(8) for model in MODELS]
    alone = np.array([ask(job) for job in jobs])
    mixed = [*jobs, (MODELS[0], None)] * 6
    with ThreadPoolExecutor(24) as pool:
        for job, answer in zip(mixed, pool.map(ask, mixed), strict=True):
            if job[1] is None:
                assert answer == (422, "damaged_photo")
            else:
                assert jobs[np.abs(alone - answer).sum(axis=1).argmin()] == job


def test_slow_uploaders_block_nobody_and_time_out():
    limits = {"max_queue_photos": 4, "max_batch_photos": 4, "upload_seconds": 3}
    with serving_here(models=SMALL, **limits) as client, contextlib.ExitStack() as stack:
        slow = [
            stack.enter_context(raw_post(client, "/predict", 6 * 10**7, b"x")) for _ in range(30)
        ]
        assert client.post("/predict", content=PHOTO).is_success
        assert {connection.recv(12) for connection in slow} == {b"HTTP/1.1 408"}
        assert metric(client, "riceleaf_queue_bytes") == 0


@pytest.mark.parametrize(
    ("error", "times", "survives"),
    [(RuntimeError, 1, True), (MemoryError, 2, True), (RuntimeError, 2, False)],
)
def test_an_engine_error_fails_its_batch_and_a_lasting_one_the_probes(here, error, times, survives):
    engine = here.service.catalog.engine(None)
    run, failures = engine.run, [error() for _ in range(times)]

    def failing(photos, alone):
        if failures:
            raise failures.pop()
        return run(photos, alone)

    engine.run = failing
    assert code(here.post("/predict", content=PHOTO)) == (503, "engine_failure")
    probes = {here.get(f"/health/{probe}").status_code for probe in ("live", "ready")}
    assert probes == {200 if survives else 503}
    assert here.post("/predict", content=PHOTO).is_success


def test_sigterm_finishes_accepted_work():
    with serving() as client, ThreadPoolExecutor() as pool:
        with raw_post(client, "/predict", len(PHOTO), PHOTO[:99]) as uploading:
            accepted = pool.submit(batch, client, *[PHOTO] * 64)
            eventually(lambda: accepted.done() or metric(client, "riceleaf_queue_depth"))
            client.process.terminate()
            assert all("status" in each for each in accepted.result().json()["results"])
            uploading.sendall(PHOTO[99:])
            assert uploading.recv(12) == b"HTTP/1.1 200"
        assert client.process.wait(60) == 0


def test_bundles_reload_under_load_and_bad_ones_are_refused_by_name(tmp_path, own_bundle):
    root, log = tmp_path / "models", tmp_path / "log"
    served = shutil.copytree(SMALL, root / "small")

    def versions():
        return {entry["name"]: entry["version"] for entry in client.get("/models").json()["models"]}

    with (
        log.open("w") as file,
        serving(models=root, reload_seconds=0.1, log=file) as client,
        steady_traffic(client.base_url.port) as statuses,
    ):
        edit_card(served, version="second")
        eventually(lambda: versions() == {"ab-se-densenet": "second"})
        edit_card(served, version="third", format_version=99)
        eventually(lambda: f"{served} has format 99" in log.read_text())
        (served / "graph.bin").write_bytes(b"damaged")
        edit_card(served, format_version=FORMAT_VERSION)
        eventually(lambda: f"{served} is damaged" in log.read_text())
        shutil.copytree(own_bundle, root / "new")
        eventually(lambda: "mine" in versions())
        assert versions()["ab-se-densenet"] == "second"
        eventually(lambda: metric(client, "riceleaf_refused_bundles") == 1)
        shutil.rmtree(served)
        eventually(lambda: list(versions()) == ["mine"])
    assert set(statuses) == {200}


@pytest.mark.parametrize("processes", [1, 3])
def test_decoding_memory_is_bounded_across_photos(processes):
    budgets, shared, held, peaks = [], Tally(processes), [], []
    for row in range(processes):
        (own := copy.copy(shared)).occupy(row)
        budgets.append(MemoryBudget(100 * 2**20, own))

    def decode(mib, budget):
        with budget.claim(mib * 2**20):
            held.append(mib)
            peaks.append(held.copy())
            time.sleep(0.01)
            held.remove(mib)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(decode, [40, 40, 40, 500, 30, 70, 40, 10] * 3, itertools.cycle(budgets)))
    assert all(sum(peak) <= 100 or peak == [500] for peak in peaks)
    assert len(peaks) == 24


@pytest.mark.parametrize(("uploaders", "wait"), [(1, 0), (8, 2.1)], ids=["hoarding", "stalled"])
def test_unfinished_uploads_give_way_when_the_service_is_full(uploaders, wait):
    held = 15 * 2**20 // uploaders
    part = b'--b\r\nContent-Disposition: form-data; name="files"\r\n\r\n'.ljust(held)
    form = "Content-Type: multipart/form-data; boundary=b\r\n"
    limits = {"max_queue_mib": 16, "max_request_mib": 16}
    with serving_here(models=SMALL, **limits) as client, contextlib.ExitStack() as stack:
        stalled = [
            stack.enter_context(raw_post(client, "/predict/batch", held + 9, part, form))
            for _ in range(uploaders)
        ]
        eventually(lambda: metric(client, "riceleaf_queue_bytes") == held * uploaders)
        time.sleep(wait)
        assert client.post("/predict", content=PHOTO.ljust(3_000_000)).is_success
        assert select.select(stalled, [], [], 30)[0][0].recv(12) == b"HTTP/1.1 503"


def test_a_broken_engine_ends_the_process():
    script = """
from riceleaf.cli import main
from riceleaf.service.http.state import Service
start = Service.__init__
def then_break(service, *arguments):
    start(service, *arguments)
    service.catalog.engine(None).run = None
Service.__init__ = then_break
raise SystemExit(main())
"""
    with serving(command=[sys.executable, "-c", script], models=SMALL) as client:
        assert code(client.post("/predict", content=PHOTO)) == (503, "engine_failure")
        assert client.process.wait(60) == 1


def test_sigterm_is_handled_while_the_models_load():
    script = """
import signal
from riceleaf.cli import main
from riceleaf.service.inference.catalog import Catalog
signal.signal(signal.SIGTERM, signal.SIG_IGN)  # As for a container's first process.
Catalog.__init__ = lambda *_: (signal.raise_signal(signal.SIGTERM), print("lost"))
main(["serve", "--port", "0"])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment())
    assert (result.returncode, result.stdout) == (0, b"")


def test_the_largest_photos_stay_within_memory_and_give_it_back():
    picture = leaf(0, (9300, 6975))
    photos = [
        saved(picture, "WEBP", method=0, quality=30),
        saved(picture, "TIFF", compression="jpeg"),
    ]
    photos.append(saved(picture.convert("RGBA"), "PNG", compress_level=1))
    with serving(device="cpu") as client, ThreadPoolExecutor(6) as pool:
        memory = psutil.Process(client.process.pid).memory_info
        start = peak = memory().rss
        requests = [pool.submit(client.post, "/predict", content=photo) for photo in photos * 2]
        while not all(request.done() for request in requests):
            peak = max(peak, memory().rss)
            time.sleep(0.02)
        assert [request.result().status_code for request in requests] == [200] * 6
        assert peak < 1.5e9
        assert eventually(lambda: memory().rss < start + 200e6, seconds=10)
