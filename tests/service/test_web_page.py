import base64
import csv
import io
from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.harness import enlarged
from riceleaf.service.text.texts import LANGUAGES, texts
from tests.helpers.bundles import SMALL
from tests.helpers.client import PHOTO
from tests.helpers.pictures import OWN_CLASSES, canopy, jpeg, leaf, saved
from tests.helpers.servers import free_port, metric, serving

expect.set_options(timeout=30_000)
WORDS, PROBLEMS = texts().page, texts().problems
FOUR = [saved(canopy(seed)) for seed in range(4)]


def upload(name, data):
    return {"name": name, "mimeType": "image/jpeg", "buffer": data}


def pick(page, *photos):
    files = [upload(f"{place}.jpg", photo) for place, photo in enumerate(photos)]
    page.locator("#files").set_input_files(files)


def expect_status(page, done, total, problem=None):
    said = [WORDS["progress"].format(done=done, total=total), PROBLEMS.get(problem)]
    expect(page.locator("#progress")).to_have_text(" ".join(filter(None, said)))


def expect_pictures(page, count):
    expect(page.locator(".photo img")).to_have_count(count)
    for image in page.locator(".photo img").all():
        image.scroll_into_view_if_needed()
        expect(image).not_to_have_js_property("naturalWidth", 0)


@pytest.fixture(scope="module")
def real(client, real_data):
    """A few photos of other farms for each class or reason that the service gives them."""
    found = {}
    with (real_data / "data/unseen.csv").open() as file:
        for row in list(csv.DictReader(file))[::2]:
            photo = (real_data / "data" / row["path"]).read_bytes()
            answer = client.post("/predict", content=photo).json()
            found.setdefault(answer["disease_class"] or answer["reason"], []).append(photo)
    return found


def test_photos_chosen_by_keyboard_get_their_card(page, client):
    # Playwright starts catching choosers only some time after the first listener is added.
    page.on("filechooser", lambda _: None)
    page.goto(str(client.base_url))
    expect(page.locator("#model option")).to_have_count(3)
    for _ in range(3):
        page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Choose photos")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    hostile = "<img src=x onerror=alert(1)>" + "w" * 80
    black = saved(Image.new("RGB", (640, 480)))
    chooser.value.set_files([upload(hostile, PHOTO), upload("b.jpg", black), upload("c", b"text")])
    expect_status(page, 2, 3)
    first, second, third = page.locator(".photo").all()
    expect(first).to_contain_text(hostile)
    expect(second).to_contain_text("Too dark")
    expect(third).to_contain_text(PROBLEMS["not_a_photo"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_each_kind_of_answer_says_what_helps(page, client, real):
    page.goto(str(client.base_url))
    newest = page.get_by_role("article").first
    pick(page, real["blast"][0])
    expect(newest.get_by_role("heading").first).to_contain_text("Blast")
    for text in (texts().classes["blast"].field_check, *texts().classes["blast"].next_steps):
        expect(newest.get_by_text(text)).to_be_visible()
    pick(page, real["look_alikes"][0])
    expect(newest.get_by_role("heading").first).to_have_text("Not sure")
    for each in client.post("/predict", content=real["look_alikes"][0]).json()["candidates"]:
        expect(newest.get_by_text(texts().classes[each["class"]].symptoms)).to_be_visible()
    pick(page, real["no_rice"][0])
    expect(newest.get_by_role("heading")).to_have_text("No rice found")
    expect(newest).not_to_contain_text("%")
    expect(newest.get_by_label("Heat map")).to_have_count(0)


def test_an_earlier_photo_is_no_part_of_the_next_plant(page, client, real):
    page.goto(str(client.base_url))
    pick(page, real["brown_spot"][0])
    pick(page, real["blast"][0], *real["no_rice"][:3])
    second, first = page.get_by_role("article").all()
    expect(first.get_by_role("heading").first).to_contain_text("Brown spot")
    expect(second.get_by_role("heading").first).to_contain_text("Blast")
    expect(second.locator(".from")).to_have_text("From 1 of 4 photos")
    expect(second.locator(".unused")).to_have_count(3)
    answers = metric(client, "riceleaf_answers_total")
    second.get_by_role("button", name="Remove photo").first.click()
    expect(second.get_by_role("heading").first).to_have_text("No rice found")
    page.get_by_role("button", name="Undo").click()
    expect(second.locator(".from")).to_have_text("From 1 of 4 photos")
    page.get_by_role("button", name=WORDS["separate"]).click()
    expect(page.get_by_role("article")).to_have_count(5)
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("article")).to_have_count(2)
    assert metric(client, "riceleaf_answers_total") == answers


def test_photos_picked_with_no_service_survive_a_reload_and_a_double_tap(page):
    port = free_port()
    with serving(port, models=SMALL) as client:
        page.goto(str(client.base_url))
        page.wait_for_function("() => navigator.serviceWorker.controller")
    pick(page, *FOUR)
    expect_status(page, 0, 4, "offline")
    expect_pictures(page, 4)
    page.get_by_label("Language").select_option("vi")
    expect(page.locator("html")).to_have_attribute("lang", "vi")
    page.reload()
    expect(page.locator("#take")).to_have_text(texts("vi").page["take_photo"])
    page.locator("#language").select_option("en")
    expect_status(page, 0, 4, "offline")
    box = page.locator("#retry").bounding_box()
    with serving(port, models=SMALL) as client:
        for _ in range(2):
            page.mouse.click(box["x"] + 20, box["y"] + 20)
            expect_status(page, 4, 4)
        expect(page.locator(".plant.waiting")).to_have_count(0)
        said = page.get_by_role("article").inner_text()
        assert metric(client, "riceleaf_answers_total") == 4
    page.reload()
    expect(page.get_by_role("article")).to_have_text(said, use_inner_text=True)


def test_clearing_can_be_undone_and_otherwise_lasts(page, client):
    page.goto(str(client.base_url))
    transfer = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            for (const name of "ab") transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        list(PHOTO),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})
    expect_status(page, 2, 2)
    page.locator("#clear").click()
    expect(page.get_by_role("article")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect_status(page, 2, 2)
    page.get_by_text("Settings").click()
    with page.expect_response("**/combine?model=ab-se-densenet"):
        page.get_by_label("Model", exact=True).select_option("ab-se-densenet")
    page.locator("#clear").click()
    expect(page.get_by_role("article")).to_have_count(0)
    with page.expect_response("**/classes*"):
        page.reload()
    expect(page.get_by_role("article")).to_have_count(0)


@contextmanager
def storage_held_up(page, table):
    """Another tab keeps one table busy, as writing large photos does on a slow phone."""
    other = page.context.new_page()
    other.goto(page.url + "health/ready")
    other.evaluate(
        """table => new Promise((holding) => {
            indexedDB.open("riceleaf /").onsuccess = ({ target }) => {
                const rows = target.result.transaction(table, "readwrite").objectStore(table);
                const again = () => (rows.count().onsuccess = () => holding(void again()));
                again();
            };
        })""",
        table,
    )
    yield
    other.close()


@pytest.mark.parametrize("table", ["photos", "plants"])
def test_a_reload_before_storage_catches_up_brings_back_nothing_removed(page, client, table):
    page.goto(str(client.base_url))
    pick(page, FOUR[0])
    pick(page, FOUR[1])
    expect_status(page, 2, 2)
    with storage_held_up(page, table):
        page.get_by_role("button", name="Remove photo").first.click()
        expect_status(page, 1, 1)
        page.reload()
    for _ in range(2):
        expect_status(page, 1, 1)
        expect(page.get_by_role("article")).to_have_count(1)
        page.reload()


def test_what_undo_brought_back_survives_a_reload(page, client):
    page.goto(str(client.base_url))
    pick(page, FOUR[0])
    expect_status(page, 1, 1)
    page.locator("#clear").click()
    page.get_by_role("button", name="Undo").click()
    pick(page, FOUR[1])
    expect_status(page, 2, 2)
    page.reload()
    expect_status(page, 2, 2)


def test_large_photos_are_shrunk_sent_once_and_keep_their_answers(page, client):
    turned = Image.Exif()
    turned[0x0112] = 6
    photos = [saved(enlarged(canopy(seed), (4000, 3000), seed), exif=turned) for seed in range(2)]
    sent = []
    page.on("requestfinished", lambda request: "/predict" in request.url and sent.append(request))
    page.goto(str(client.base_url))
    pick(page, *photos)
    expect(page.locator(".from")).to_be_visible()
    assert len(sent) == 2
    for photo, request in zip(photos, sent, strict=True):
        assert len(request.post_data_buffer) < len(photo) / 8
        answer, whole = request.response().json(), client.post("/predict", content=photo).json()
        assert answer["probabilities"] == pytest.approx(whole["probabilities"], abs=0.05)
        heat_map = Image.open(io.BytesIO(base64.b64decode(answer["heatmap"].split(",")[1])))
        assert heat_map.height > heat_map.width


@pytest.mark.parametrize(
    ("status", "problem"),
    [(429, "busy"), (500, "service_failed"), (502, "offline"), (200, "offline"), (403, "refused")],
)
def test_a_proxys_failure_is_named_and_retried(page, client, status, problem):
    page.context.route("**/predict?*", lambda route: route.fulfill(status=status, body="<html>"))
    page.goto(str(client.base_url))
    pick(page, PHOTO)
    expect_status(page, 0, 1, problem)
    page.context.unroute("**/predict?*")
    expect_status(page, 1, 1)


def test_a_proxys_413_is_named_and_can_be_tried_again(page, client):
    page.context.route("**/predict?*", lambda route: route.fulfill(status=413, body=""), times=1)
    page.goto(str(client.base_url))
    pick(page, PHOTO)
    expect(page.get_by_role("article")).to_contain_text(PROBLEMS["too_large"])
    expect_pictures(page, 1)
    page.get_by_role("button", name="Try again").click()
    expect_status(page, 1, 1)


def test_a_hung_service_is_given_up_on(page, client):
    hung = []
    page.context.route("**/predict?*", lambda route: hung.append(route))
    page.clock.install()
    page.goto(str(client.base_url))
    with page.expect_request("**/predict?*"):
        pick(page, PHOTO)
    page.clock.fast_forward(16_000)
    expect_status(page, 0, 1, "no_answer")
    hung[0].abort()


def test_a_key_and_a_users_own_classes(page, own_bundle):
    name, colour = next(iter(OWN_CLASSES.items()))
    page.context.route("**/classes*", lambda route: route.fulfill(status=500, body=""), times=1)
    with serving(models=own_bundle, api_keys="ধান") as client:
        page.goto(str(client.base_url))
        pick(page, saved(leaf(999, spots=colour)))
        expect_status(page, 0, 1, "key_needed")
        for key, done, problem in (("ข้าว", 0, "key_wrong"), ("\u200bধান\xa0", 1, None)):
            page.get_by_label("API key, if").fill(key)
            page.keyboard.press("Enter")
            expect_status(page, done, 1, problem)
        expect(page.locator("#entries")).to_contain_text(name)
        page.reload()
        pick(page, jpeg(1))
        expect_status(page, 2, 2)


def test_a_tiff_has_a_picture_with_and_without_its_heat_map(page, client, real):
    page.goto(str(client.base_url))
    pick(page, saved(Image.open(io.BytesIO(real["blast"][0])), "TIFF", quality=None))
    plain = page.locator(".photo img").get_attribute("src")
    for is_on in (True, False):
        page.get_by_label("Heat map").set_checked(is_on)
        expect_pictures(page, 1)
        assert (page.locator(".photo img").get_attribute("src") != plain) == is_on


def test_the_page_and_its_guide_fit_a_phone_in_every_language(page, client):
    page.goto(f"{client.base_url}/?lang=tl")
    expect(page.locator("html")).to_have_attribute("lang", "fil")
    pick(page, FOUR[0], jpeg(0, (64, 48)))
    for language in LANGUAGES:
        own = texts(language)
        page.locator("#language").select_option(language)
        expect(page.get_by_role("article")).to_contain_text(own.advice["too_small"])
        assert page.locator("#translation").is_visible() == (language != "en")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator("#open-guide").click()
        page.locator("#entries summary").first.click()
        expect(page.locator("#entries a").first).to_be_visible()
        expect(page.locator("#entries")).to_contain_text(own.classes["tungro"].next_steps[0])
        page.keyboard.press("Escape")


def test_the_api_page_works_offline_and_uploads(page, client):
    page.goto(f"{client.base_url}/docs")
    for route in ("predict_predict_post", "predict_batch_predict_batch_post"):
        operation = page.locator(f"#operations-predict-{route}")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        if "batch" in route and not operation.locator("input[type=file]").count():
            operation.get_by_role("button", name="Add").click()
        operation.locator("input[type=file]").set_input_files(upload("tried.jpg", PHOTO))
        operation.get_by_role("button", name="Execute").click()
        expect(operation.locator(".live-responses-table")).to_contain_text('"model_version"')
