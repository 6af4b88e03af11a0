"""What must hold across several processes."""

import contextlib
import http.client
import select
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from riceleaf.service.http.server import default_workers
from tests.helpers.bundles import SMALL, edit_card
from tests.helpers.client import PHOTO, batch, code, steady_traffic
from tests.helpers.pictures import jpeg
from tests.helpers.servers import client_for, eventually, free_port, metric, raw_post, serving

# A host with one lane, whose engine waits while a file exists and notes when it is freed.
GATED = """
import os, pathlib, time, weakref
from riceleaf.cli import main
from riceleaf.service.inference import catalog
folder, real = pathlib.Path(os.environ["GATE"]), catalog.open_engine
class Gated:
    def __init__(self, *arguments):
        self.real, self.lanes = real(*arguments), 1
        weakref.finalize(self, (folder / f"freed-{self.bundle.card.version}").touch)
    def __getattr__(self, name):
        return getattr(self.real, name)
    def run(self, photos, alone):
        while (folder / "shut").exists():
            (folder / "waiting").touch()
            time.sleep(0.01)
        assert not (folder / "broken").exists()
        return self.real.run(photos, alone)
catalog.open_engine = Gated
raise SystemExit(main())
"""


def workers(client):
    children = psutil.Process(client.process.pid).children()
    return [each for each in children if "spawn_main" in " ".join(each.cmdline())]


@contextlib.contextmanager
def only(client, index):
    """New connections reach that worker, since the others are paused."""
    others = workers(client)
    del others[index]
    for other in others:
        other.suspend()
    try:
        yield
    finally:
        for other in others:
            other.resume()


@contextlib.contextmanager
def each_worker(client):
    """For each worker, a client whose connection leads to it."""
    with client_for(client.base_url.port) as first, client_for(client.base_url.port) as second:
        for index, own in enumerate([first, second]):
            with only(client, index):
                own.get("/health/live")
        yield first, second


@contextlib.contextmanager
def gated(folder, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GATE", str(folder))
        settings = {"models": SMALL, "workers": 2, "device": "cpu"} | settings
        with serving(command=[sys.executable, "-c", GATED], **settings) as client:
            with each_worker(client):  # Both have started.
                pass
            yield client


@contextlib.contextmanager
def shut(folder, client, pool):
    """The lane is taken by one request until the block ends."""
    (folder / "waiting").unlink(missing_ok=True)
    (folder / "shut").touch()
    try:
        first = pool.submit(client.post, "/predict", content=PHOTO)
        eventually((folder / "waiting").exists)
        yield
    finally:
        (folder / "shut").unlink()
    assert first.result().is_success


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("gate")


@pytest.fixture(scope="module")
def two(gate):
    limits = {"max_queue_mib": 16, "max_request_mib": 16}
    with gated(gate, max_queue_photos=8, max_batch_photos=8, **limits) as client:
        yield client


@pytest.mark.parametrize(
    ("cores", "device", "count"),
    [(2, "cpu", 1), (16, "cpu", 4), (2, "cuda", 1), (16, "cuda", 14), (192, "cuda", 16)],
)
def test_the_cores_decide_the_number_of_workers(cores, device, count):
    assert default_workers(cores, device) == count


def test_every_worker_answers_as_one_process_does(two, client):
    asked = {"content": PHOTO, "params": {"model": "ab-se-densenet", "heatmap": "true"}}
    wanted = client.post("/predict", **asked).json()
    with each_worker(two) as clients:
        for own in clients:
            answer = own.post("/predict", **asked).json()
            assert min(answer["latency_ms"].values()) >= 0
            assert answer | {"latency_ms": None} == wanted | {"latency_ms": None}
            assert own.get("/models").json()["models"][0]["engine"] == "openvino"
    assert not any("openvino" in m.path for each in workers(two) for m in each.memory_maps())


def test_a_batch_fills_from_both_workers(two, gate):
    with each_worker(two) as clients, ThreadPoolExecutor() as pool:
        with shut(gate, two, pool):
            queued = [pool.submit(own.post, "/predict", content=PHOTO) for own in clients]
            eventually(lambda: metric(two, "riceleaf_queue_depth") == 3)
            time.sleep(0.5)  # For their decoding.
        assert [each.result().json()["batch_size"] for each in queued] == [2, 2]


def test_a_crowded_worker_sends_clients_to_the_others(two, gate):
    with each_worker(two) as (first, second), ThreadPoolExecutor() as pool:
        with shut(gate, two, pool):
            with only(two, 0):
                crowd = pool.submit(batch, first, *[PHOTO] * 6)
                with client_for(two.base_url.port) as other:
                    eventually(lambda: metric(other, "riceleaf_queue_depth") == 7)
                    assert other.get("/models").headers["connection"] == "close"
            assert "connection" not in second.get("/models").headers
        assert crowd.result().is_success
        assert "connection" not in first.post("/predict", content=PHOTO).headers


def test_the_queue_is_one_for_all(two, gate):
    with each_worker(two) as (first, second), ThreadPoolExecutor() as pool:
        with shut(gate, two, pool):
            accepted = pool.submit(batch, first, *[PHOTO] * 7)
            eventually(lambda: metric(second, "riceleaf_queue_depth") == 8)
            assert code(second.post("/predict", content=PHOTO)) == (503, "overloaded")
        assert accepted.result().is_success
        assert second.post("/predict", content=PHOTO).is_success


@pytest.mark.parametrize(("uploaders", "wait"), [(1, 0.3), (8, 2.3)], ids=["hoarding", "stalled"])
def test_an_unfinished_upload_gives_way_to_another_worker(two, uploaders, wait):
    held, photo = 15 * 2**20 // uploaders, PHOTO.ljust(3_000_000)
    with contextlib.ExitStack() as stack:
        first, second = stack.enter_context(each_worker(two))
        with only(two, 0):
            stalled = [
                stack.enter_context(raw_post(two, "/predict", held + 9, bytes(held)))
                for _ in range(uploaders)
            ]
            eventually(lambda: metric(first, "riceleaf_queue_bytes") == held * uploaders)
        time.sleep(wait)
        with only(two, 1):
            newcomer = stack.enter_context(raw_post(two, "/predict", len(photo), photo[:-1]))
            eventually(lambda: metric(second, "riceleaf_queue_bytes") > 16 * 2**20)
        assert select.select(stalled, [], [], 30)[0][0].recv(12) == b"HTTP/1.1 503"
        eventually(lambda: metric(first, "riceleaf_queue_bytes") <= 16 * 2**20)
        newcomer.sendall(photo[-1:])
        assert newcomer.recv(12) == b"HTTP/1.1 200"


def test_abandoned_photos_never_reach_the_host_s_engine(two, gate):
    before = metric(two, "riceleaf_batch_size_sum")
    gone = metric(two, "riceleaf_errors_total", code="client_gone")
    with ThreadPoolExecutor() as pool, shut(gate, two, pool):
        leaving = [raw_post(two, "/predict", len(PHOTO), PHOTO) for _ in range(5)]
        eventually(lambda: metric(two, "riceleaf_queue_depth") == 6)
        time.sleep(0.5)  # For their decoding.
        for connection in leaving:
            connection.close()
        eventually(lambda: metric(two, "riceleaf_errors_total", code="client_gone") == gone + 5)
    assert two.post("/predict", content=PHOTO).is_success
    assert metric(two, "riceleaf_batch_size_sum") == before + 2


def test_counts_are_exact_and_outlive_a_worker_that_is_replaced(tmp_path):
    port = free_port()
    with gated(tmp_path, metrics_port=port) as two, client_for(port) as scraper:
        with each_worker(two) as clients, ThreadPoolExecutor() as pool:
            sent = [pool.submit(own.post, "/predict", content=jpeg(0, (64, 48))) for own in clients]
            assert all(each.result().is_success for each in sent)
            for own in clients:
                assert batch(own, *[PHOTO] * 10).is_success
            for reader in (*clients, scraper):
                assert metric(reader, "riceleaf_answers_total") == 22
                assert metric(reader, "riceleaf_batch_size_sum") == 22
                assert metric(reader, "riceleaf_request_duration_seconds_count") == 4
        doomed = workers(two)[0]
        with only(two, 0):
            uploading = raw_post(two, "/predict", 999, b"x" * 99)
            eventually(lambda: metric(scraper, "riceleaf_queue_bytes") == 99)
        seconds = metric(scraper, "riceleaf_process_cpu_seconds_total")
        doomed.kill()
        uploading.close()
        eventually(lambda: not doomed.is_running() and len(workers(two)) == 2)
        assert metric(scraper, "riceleaf_process_cpu_seconds_total") >= seconds
        assert metric(scraper, "riceleaf_queue_bytes") == 0
        with each_worker(two) as clients:
            assert all(own.post("/predict", content=PHOTO).is_success for own in clients)
        assert metric(scraper, "riceleaf_answers_total") == 24
        own = psutil.Process(two.process.pid).memory_info().rss
        assert metric(scraper, "riceleaf_process_resident_memory_bytes") > own + 50e6


def test_a_reload_reaches_every_worker_and_frees_the_old_model_after_its_last_request(tmp_path):
    served = shutil.copytree(SMALL, tmp_path / "models/small")
    edit_card(served, version="first")
    with gated(tmp_path, models=served.parent, reload_seconds=0.1) as two:
        with each_worker(two) as clients, steady_traffic(two.base_url.port) as statuses:
            with raw_post(two, "/predict", len(PHOTO), PHOTO[:99]) as begun:
                time.sleep(0.2)
                edit_card(served, version="second")
                for own in clients:
                    eventually(lambda own=own: metric(own, "riceleaf_model_info", version="second"))
                assert not (tmp_path / "freed-first").exists()
                begun.sendall(PHOTO[99:])
                with http.client.HTTPResponse(begun) as response:
                    response.begin()
                    assert b'"first"' in response.read()
            eventually((tmp_path / "freed-first").exists)
        assert set(statuses) == {200}


def test_every_worker_wants_the_key_and_sigterm_finishes_accepted_work(tmp_path):
    with gated(tmp_path, api_keys="secret") as two, contextlib.ExitStack() as stack:
        with each_worker(two) as clients:
            assert {own.post("/predict", content=PHOTO).status_code for own in clients} == {401}
        uploads, key, started = [], "X-API-Key: secret\r\n", workers(two)
        for index in range(2):
            with only(two, index):
                connection = raw_post(two, "/predict", len(PHOTO), PHOTO[:99], key)
                uploads.append(stack.enter_context(connection))
                time.sleep(0.3)
        two.process.terminate()

        def port_is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", two.base_url.port))

        eventually(port_is_closed)
        for upload in uploads:
            upload.sendall(PHOTO[99:])
            assert upload.recv(12) == b"HTTP/1.1 200"
        assert two.process.wait(60) == 0
        assert not any(each.is_running() for each in started)


def test_a_broken_engine_ends_all_with_code_1(tmp_path):
    with gated(tmp_path) as two:
        (tmp_path / "broken").touch()
        assert code(two.post("/predict", content=PHOTO)) == (503, "engine_failure")
        assert two.process.wait(60) == 1


def test_workers_do_not_outlive_their_host(tmp_path):
    with gated(tmp_path) as two, ThreadPoolExecutor() as pool:
        (tmp_path / "shut").touch()
        waiting, started = pool.submit(two.post, "/predict", content=PHOTO), workers(two)
        eventually((tmp_path / "waiting").exists)
        two.process.kill()
        assert code(waiting.result()) == (503, "engine_failure")

        def ended(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_ZOMBIE
            return True

        eventually(lambda: all(map(ended, started)))
