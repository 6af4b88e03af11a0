"""Real servers on loopback, as processes or inside the test process."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
import time

import httpx
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from riceleaf.service.http.app import create_app
from riceleaf.service.http.connections import Connection
from riceleaf.service.http.state import Service
from riceleaf.service.inference.catalog import Catalog
from riceleaf.service.settings import Settings
from riceleaf.service.tally import Tally

RICELEAF = [sys.executable, "-m", "riceleaf"]


def environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RICELEAF_")}
    return inherited | {f"RICELEAF_{k.upper()}": str(v) for k, v in settings.items()}


def riceleaf(*arguments, cwd=None, **settings):
    command = [*RICELEAF, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=environment(**settings), timeout=600
    )


def program(name):
    if found := shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin"):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.05)
    return pytest.fail("the condition never came true")


def client_for(port):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)


@contextlib.contextmanager
def running(command, port, ready, **options):
    """A client of a server process, which is its attribute `process`."""
    with subprocess.Popen(command, **options) as process, client_for(port) as client:
        try:
            eventually(lambda: process.poll() is not None or client.get(ready).is_success)
            assert process.poll() is None, "the server stopped while starting"
            client.process = process
            yield client
        finally:
            process.terminate()


def serving(port=None, command=RICELEAF, log=None, cwd=None, **settings):
    port = port or free_port()
    env = environment(port=port, **({} if log else {"log_level": "warning"}) | settings)
    return running([*command, "serve"], port, "/health/ready", env=env, stderr=log, cwd=cwd)


@contextlib.contextmanager
def serving_here(**settings):
    """A client of a server in this process, so that a test can reach its `service`."""
    given, port = Settings(**settings), free_port()
    service = Service(given, Catalog(given.models, given.engine_choice), Tally())
    config = uvicorn.Config(
        create_app(service), port=port, log_config=None, http=Connection, ws="none"
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        eventually(lambda: server.started)
        with client_for(port) as client:
            client.service = service
            yield client
    finally:
        server.should_exit = True
        thread.join()


def raw_post(client, path, length, body=b"", headers=""):
    """A socket that has sent a request's headers and perhaps only part of its body."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n{headers}\r\n"
    connection.sendall(head.encode() + body)
    return connection


def metric(client, name, **labels):
    """The sum of the samples that have these labels."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
