import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from riceleaf.models.bundle import Bundle
from riceleaf.models.shelf import SHIPPED
from tests.helpers.bundles import MODELS
from tests.helpers.pictures import OWN_CLASSES, class_folders
from tests.helpers.servers import program, riceleaf, serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA GPU")


@pytest.fixture(scope="session")
def client():
    """`riceleaf serve` on its defaults."""
    with serving() as client:
        yield client


@pytest.fixture(scope="session", params=MODELS)
def bundle(request):
    return Bundle(SHIPPED / request.param)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("RICELEAF_TEST_DATA"):
        pytest.skip("RICELEAF_TEST_DATA does not name a folder of real photos")
    return Path(os.environ["RICELEAF_TEST_DATA"])


@pytest.fixture(scope="session")
def own_photos(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("photos"), OWN_CLASSES)


@pytest.fixture(scope="session")
def own_bundle(own_photos, tmp_path_factory):
    """What a user gets from `riceleaf train` on two classes of their own."""
    own = tmp_path_factory.getbasetemp()
    # pytest-xdist's processes train it once between them.
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    out = shared / "trained" / "my model"
    options = ["--arch", "ab-se-densenet", "--recipe", "quick", "--epochs", 3, "--name", "mine"]
    with FileLock(shared / "trained.lock"):
        if not out.exists():
            trained = riceleaf("train", own_photos, "--out", out, *options)
            assert trained.returncode == 0, trained.stderr
    return out


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # The GPU checks run without it.

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """A phone-sized page that must raise no script error and call no other host."""
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        context.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "data:", "blob:", "file:")),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        yield page
        assert faults == []
