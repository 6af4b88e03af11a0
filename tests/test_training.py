import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from models.bundle import Bundle
from models.errors import RiceleafError
from models.networks.weights import load_network
from tests.conftest import OWN_CLASSES
from tests.pictures import leaf, saved
from tests.servers import serving
from training import framing
from training.checkpoint import Checkpoint
from training.pretrained import download
from training.recipes import named_recipe
from training.run import Run, train


def tiny_run(data, out, architecture="ab-se-densenet", recipe="quick", device="cpu"):
    tiny = replace(named_recipe(recipe, architecture), side=64, epochs=2, batch_size=4)
    return Run(data, out, architecture, "tiny", tiny, device)


def test_a_trained_bundle_serves_its_own_classes(own_bundle):
    assert [path.name for path in own_bundle.parent.iterdir()] == [own_bundle.name]
    with serving(models=own_bundle) as client:
        for name, colour in OWN_CLASSES.items():
            answer = client.post("/predict", content=saved(leaf(999, spots=colour))).json()
            assert (answer["model"], answer["probabilities"][name]) == (
                "mine",
                answer["confidence"],
            )
        assert [entry["symptoms"] for entry in client.get("/classes").json()["classes"]] == [
            None
        ] * 2


def test_a_stopped_run_resumes_to_the_same_bundle(own_photos, tmp_path, monkeypatch):
    whole = train(tiny_run(own_photos, tmp_path / "whole"))
    run, save, saves = tiny_run(own_photos, tmp_path / "stopped"), Checkpoint.save, []

    def save_and_stop_once(self, trainer, step):
        save(self, trainer, step)
        saves.append(step)
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(run)
    assert not run.out.exists()
    with pytest.raises(RiceleafError, match="other data or options"):
        train(replace(run, recipe=replace(run.recipe, seed=1)))
    assert train(run).files["weights.safetensors"] == whole.files["weights.safetensors"]
    assert saves == [8, 16]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_ricedra_net_starts_from_imagenet(own_photos, tmp_path, device):
    run = tiny_run(own_photos, tmp_path / "out", "ricedra-net", "field", device)
    train(run)
    trained = load_network(Bundle(run.out)).state_dict()
    imagenet = load_file(download(run.recipe.starting_weights))
    first, last = "features.conv0.weight", "features.denseblock4.denselayer16.conv2.weight"
    torch.testing.assert_close(trained[first], imagenet[first], atol=1e-3, rtol=1e-3)
    assert 1e-4 < (trained[last] - imagenet[last]).abs().max() < 0.05


def test_an_unreadable_photo_is_named_before_training(own_photos, tmp_path):
    data = shutil.copytree(own_photos, tmp_path / "data")
    broken = data / next(iter(OWN_CLASSES)) / "broken.jpg"
    broken.write_bytes(b"\xff\xd8\xff")
    run = tiny_run(data, tmp_path / "out")
    with pytest.raises(RiceleafError, match=r"broken\.jpg: The photo is damaged"):
        train(run)
    assert list(tmp_path.iterdir()) == [data]
    assert sum(train(replace(run, skip_unreadable=True)).data.photos.values()) == 28


def test_paper_is_told_from_field():
    sheet = Image.new("RGB", (320, 240), (220, 218, 235))
    assert not framing.is_on_paper(sheet)
    sheet.paste((90, 140, 40), (0, 100, 320, 130))
    assert framing.is_on_paper(sheet)
    assert not framing.is_on_paper(leaf())
