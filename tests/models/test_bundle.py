import shutil
from pathlib import Path

import pytest

from riceleaf.models import bundle as bundles
from riceleaf.models.bundle import KEPT, NEEDED_FILES, Bundle, write_bundle
from riceleaf.models.errors import BundleError, RiceleafError
from riceleaf.models.files import written_whole
from riceleaf.models.photo.decoding import Photo
from riceleaf.models.shelf import SHIPPED, chosen_bundle, folders_by_name
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.engines import open_engine
from tests.helpers.bundles import FORMAT_3, SMALL, edit_card
from tests.helpers.pictures import jpeg


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SMALL, tmp_path / "copy")


def test_a_bundle_stores_its_weights_once():
    bundle = Bundle(SHIPPED / "rice-vit")
    # Two bytes a weight in floats, and one more for its int8 level.
    size = sum(file.stat().st_size for file in bundle.folder.iterdir())
    assert size < 3.1 * bundle.card.parameters


@pytest.mark.parametrize("engine", ["openvino", "torch"])
@pytest.mark.parametrize(
    ("seed", "status", "figures"),
    [
        (0, "uncertain", [0.889, 0.088]),
        (8, "uncertain", [0.822, 0.06]),
        (6, "not_rice", [0.536, 0]),
    ],
)
def test_a_format_3_bundle_answers_as_its_release_did(engine, seed, status, figures):
    bundle = Bundle(FORMAT_3)
    running = open_engine(bundle, EngineChoice("cpu", engine, "fp32"))
    decision = bundle.rule.decide(running.run([Photo(jpeg(seed), 224).pixels()], alone=True)[0])
    assert (bundle.card.format_version, decision.status, decision.likeliest) == (
        3,
        status,
        "brown_spot",
    )
    assert [decision.confidence, decision.certainty] == pytest.approx(figures, abs=0.005)


@pytest.mark.parametrize("name", [*NEEDED_FILES, KEPT, "card.json"])
def test_a_damaged_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(BundleError, match=name):
        Bundle(copy)
    (copy / name).unlink()
    with pytest.raises(BundleError, match=name):
        Bundle(copy)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"format_version": 99}, "Upgrade riceleaf"), ({"classes": ["a", "b"]}, "do not match")],
)
def test_a_card_that_cannot_be_right_is_refused(copy, changes, cause):
    edit_card(copy, **changes)
    with pytest.raises(BundleError, match=cause):
        Bundle(copy)


def test_two_bundles_cannot_share_a_name(copy):
    shutil.copytree(copy, copy.with_name("twin"))
    with pytest.raises(BundleError, match="both named"):
        folders_by_name([copy.parent])


def test_a_bundle_is_never_overwritten(copy):
    with pytest.raises(RiceleafError, match="already exists"):
        write_bundle(copy, Bundle(copy).card, {})


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(bundles.os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_bundle(tmp_path / "new", Bundle(SMALL).card, {"graph.bin": b"x"})
    assert list(tmp_path.iterdir()) == []


def test_an_empty_folder_is_removed_before_the_rename_as_windows_needs(tmp_path, monkeypatch):
    rename = Path.rename

    def as_on_windows(self, target):
        if target.exists():
            raise FileExistsError(17, "File exists")
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", as_on_windows)
    monkeypatch.setattr(Path, "replace", as_on_windows)
    (tmp_path / "out").mkdir()
    write_bundle(tmp_path / "out", Bundle(SMALL).card, {})
    assert (tmp_path / "out/card.json").exists()


def test_a_finished_result_outlives_a_failed_rename(tmp_path):
    with (
        pytest.raises(RiceleafError, match="The result is in"),
        written_whole(tmp_path / "out") as staging,
    ):
        (tmp_path / "out/newcomer").mkdir(parents=True)
    assert staging.is_dir()


def test_the_first_of_several_places_gives_the_default(copy):
    edit_card(copy, name="zebra")
    assert chosen_bundle([SHIPPED]).card.name == "rice-vit"
    assert chosen_bundle([copy, Path("rice-vit")]).card.name == "zebra"
    assert chosen_bundle([Path("ricedra-net"), SHIPPED]).card.name == "ricedra-net"
