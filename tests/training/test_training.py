import copy
import shutil
import subprocess
import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file

from riceleaf.models.bundle import Bundle
from riceleaf.models.errors import RiceleafError
from riceleaf.models.networks.baselines import MlpNetwork
from riceleaf.models.networks.registry import ARCHITECTURES
from riceleaf.models.networks.weights import load_network
from riceleaf.models.scores import reference_pixels
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.blocking import served_scores
from riceleaf.service.inference.engines import open_engine
from riceleaf.training.augment import framing
from riceleaf.training.augment.views import views
from riceleaf.training.data.dataset import read_dataset
from riceleaf.training.data.preparation import prepare, with_scenes
from riceleaf.training.export import quantization
from riceleaf.training.fit.batches import batches
from riceleaf.training.fit.checkpoint import Checkpoint
from riceleaf.training.fit.objective import Objective
from riceleaf.training.fit.optimizers import OPTIMIZERS, build_optimizer
from riceleaf.training.fit.plan import Plan
from riceleaf.training.fit.pretrained import download
from riceleaf.training.fit.processes import Processes
from riceleaf.training.fit.trainer import Trainer
from riceleaf.training.recipes import Recipe, named_recipe
from riceleaf.training.request import Request
from riceleaf.training.train_bundle import train_bundle
from tests.helpers.bundles import SMALL
from tests.helpers.pictures import OWN_CLASSES, leaf, saved
from tests.helpers.servers import free_port, serving

CPU = torch.device("cpu")


def train(
    data, out, architecture="ab-se-densenet", recipe="quick", device="cpu", request=(), **changes
):
    tiny = {"side": 56 if architecture == "rice-vit" else 64, "epochs": 2, "batch_size": 4}
    asked = Request(
        data, out, "tiny", partial(served_scores, EngineChoice(device)), **dict(request)
    )
    return train_bundle(
        asked, architecture, replace(named_recipe(recipe, architecture), **tiny | changes), device
    )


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


@pytest.mark.parametrize(
    ("architecture", "recipe"),
    [
        ("ab-se-densenet", "field"),
        ("rice-vit", "field"),
        ("ab-se-densenet", "abse-paper"),
        ("eca-densenet", "ricedra-paper"),
    ],
)
def test_a_stopped_run_resumes_to_the_same_bundle(
    own_photos, tmp_path, monkeypatch, architecture, recipe
):
    teacher = str(SMALL) if recipe == "field" and architecture != "rice-vit" else None
    run = partial(train, own_photos, architecture=architecture, recipe=recipe, teacher=teacher)
    whole, out = run(tmp_path / "whole"), tmp_path / "stopped"
    save, saves = Checkpoint.save, []

    def save_and_stop_once(self, state):
        save(self, state)
        if "history" in state:
            saves.append(len(state["history"]))
        if saves == [1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        run(out)
    assert not out.exists()
    with pytest.raises(RiceleafError, match="other data or options"):
        run(out, seed=1)
    resumed = run(out)
    assert resumed.files["weights.safetensors"] == whole.files["weights.safetensors"]
    assert resumed.history == whole.history
    assert saves == [1, 2]


@pytest.mark.parametrize("architecture", ["cbam-densenet", "mobilenet-v2", "alexnet"])
def test_other_networks_train_into_bundles_that_run(own_photos, tmp_path, architecture):
    train(own_photos, tmp_path / "out", architecture, "abse-paper", optimizer="sgd", epochs=1)
    pixels, bundle = np.asarray(leaf(size=(64, 64))), Bundle(tmp_path / "out")
    served, reference = (
        open_engine(bundle, EngineChoice("cpu", engine, "fp32")).run([pixels], alone=True)[0]
        for engine in ("openvino", "torch")
    )
    for part in ("logits", "features", "maps"):
        ours, theirs = getattr(served, part), getattr(reference, part)
        np.testing.assert_allclose(ours, theirs, atol=0.002 * max(1, np.abs(theirs).max()))


def test_dropout_draws_the_same_after_a_resume():
    recipe = Recipe("sgd", 0.01, epochs=1, batch_size=2)
    batch = [torch.full((2, 8, 8, 3), 9, dtype=torch.uint8), torch.eye(2), torch.arange(2)]

    def trainer():
        torch.manual_seed(0)
        network = MlpNetwork(torch.nn.Sequential(torch.nn.Conv2d(3, 2, 3)), 2, 1, 2)
        return Trainer(
            Objective(network, recipe), defaultdict(lambda: 1), recipe, 9, Processes(CPU)
        )

    first, second = trainer(), trainer()
    list(first.steps([batch]))
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert torch.equal(*first.steps([batch]), *second.steps([batch]))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_lowers_a_loss(optimizer):
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(16, 16), torch.randn(64, 16)
    recipe = Recipe(optimizer, 1 if optimizer == "adadelta" else 0.01, epochs=1, batch_size=1)
    stepper, losses = build_optimizer(layer.parameters(), defaultdict(lambda: 1), recipe), []
    for _ in range(30):
        stepper.zero_grad()
        losses.append((layer(x) - x).square().sum(dim=1).mean())
        losses[-1].backward()
        with warnings.catch_warnings(action="ignore"):
            stepper.step()
    assert losses[-1] < 0.9 * losses[0]


def test_muon_emulates_no_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    layer, products = torch.nn.Linear(16, 16), set()
    recipe = Recipe("muon", 0.01, epochs=1, batch_size=1)
    layer(torch.randn(4, 16)).sum().backward()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if "mm" in function.__name__:
                products.add(args[0].dtype)
            return function(*args, **kwargs or {})

    with Watch():
        build_optimizer(layer.parameters(), defaultdict(lambda: 1), recipe).step()
    assert products == {torch.float32}


def test_copies_of_a_photo_stay_in_one_split(own_photos, tmp_path):
    data = shutil.copytree(own_photos, tmp_path / "data")
    for path in list(data.glob("*/*.jpg")):
        with Image.open(path) as photo:
            ImageOps.mirror(photo).save(path.with_suffix(".png"))
    photos = with_scenes(prepare(read_dataset(data), tmp_path / "copies", skip_unreadable=False))
    groups = {(photo.sample.path.with_suffix(""), photo.sample.group) for photo in photos}
    assert len(groups) == len({group for _, group in groups}) == 28


def test_keeping_splits_keeps_a_stated_group_whole(own_photos, tmp_path):
    photos = sorted(own_photos.glob("*/*.jpg"))
    rows = [f"{path},{path.parent.name},{index // 7}" for index, path in enumerate(photos)]
    (tmp_path / "plots.csv").write_text("\n".join(["path,label,group", *rows]))
    card = train(tmp_path / "plots.csv", tmp_path / "out", split_by_scene=False)
    assert card.data.photos == {"train": 14, "val": 14}


def test_enough_photos_give_a_bundle_with_int8_layers(own_photos, tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "LEAST_PHOTOS", 1)
    monkeypatch.setattr(quantization, "LEAST_CHECKS", 1)
    train(own_photos, tmp_path / "out")
    bundle = Bundle(tmp_path / "out")
    assert "FakeQuantize" in bundle.read_graph()[0]
    for precision in ("auto", "fp32"):
        engine = open_engine(bundle, EngineChoice("cpu", precision=precision))
        (scores,) = engine.run([reference_pixels(64)], alone=True)
        tolerance = 0.005 if precision == "fp32" else 0.2
        np.testing.assert_allclose(scores.logits, bundle.card.reference_logits, atol=tolerance)


def test_two_processes_train_one_bundle(own_photos, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "riceleaf"]
    options = ["--arch", "ab-se-densenet", "--recipe", "quick", "--epochs", "3", "--device", "cpu"]
    command = [
        *launch,
        "train",
        own_photos,
        *options,
        "--batch-size",
        "4",
        "--out",
        tmp_path / "out",
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Serve it with") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert Bundle(tmp_path / "out").card.metrics["test"]["accuracy"] == 1


def test_processes_share_out_each_steps_views(own_photos, tmp_path):
    samples = [replace(sample, split="train") for sample in read_dataset(own_photos)]
    recipe = replace(named_recipe("abse-paper", "ab-se-densenet"), side=32, batch_size=7)
    plan = Plan(
        "ab-se-densenet",
        recipe,
        sorted(OWN_CLASSES),
        prepare(samples, tmp_path, skip_unreadable=False),
    )
    shares = [list(batches(plan, Processes(CPU, rank, 2), range(2))) for rank in range(2)]
    seen = [view for share in shares for batch in share for view in batch.views.tolist()]
    assert sorted(seen) == list(range(28))
    assert sum(batch.targets.sum(dim=0) for share in shares for batch in share).tolist() == [14, 14]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("architecture", "frozen", "learning"),
    [
        ("ricedra-net", "features.conv0.weight", "features.denseblock4.denselayer16.conv2.weight"),
        ("rice-vit", "features.block6.mlp.fc2.weight", "features.block7.attn.qkv.weight"),
    ],
)
def test_a_network_starts_from_its_published_weights(
    own_photos, tmp_path, device, architecture, frozen, learning
):
    train(own_photos, tmp_path / "out", architecture, "field", device, epochs=1)
    trained, record = (
        load_network(Bundle(tmp_path / "out")).state_dict(),
        ARCHITECTURES[architecture],
    )
    published = record.renamed(load_file(download(record.starting_weights)))
    assert trained[frozen].equal(published[frozen].half().float())
    assert 2e-5 < (trained[learning] - published[learning].half()).abs().max() < 0.05


def test_an_unreadable_photo_is_named_before_training(own_photos, tmp_path):
    data = shutil.copytree(own_photos, tmp_path / "data")
    broken = data / next(iter(OWN_CLASSES)) / "broken.jpg"
    broken.write_bytes(b"\xff\xd8\xff")
    run = partial(train, data, tmp_path / "out")
    with pytest.raises(RiceleafError, match=r"broken\.jpg: The photo is damaged"):
        run()
    assert list(tmp_path.iterdir()) == [data]
    assert sum(run(request={"skip_unreadable": True}).data.photos.values()) == 28


def test_a_sheet_is_told_from_field():
    sheet = Image.new("RGB", (320, 240), (220, 218, 235))
    assert not framing.is_on_sheet(sheet)
    sheet.paste((90, 140, 40), (0, 100, 320, 130))
    assert framing.is_on_sheet(sheet)
    assert not framing.is_on_sheet(leaf())


def test_a_held_out_copy_that_the_groups_miss_is_set_aside(own_photos, tmp_path):
    photos = sorted(own_photos.glob("*/*.jpg"))
    rows = [
        f"{p},{p.parent.name},{'val' if n % 7 == 6 else 'train'},{n}" for n, p in enumerate(photos)
    ]
    with Image.open(photos[0]) as photo:
        photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg")
    rows.append(f"turned.jpg,{photos[0].parent.name},val,new")
    (tmp_path / "data.csv").write_text("\n".join(["path,label,split,group", *rows]))
    assert train(tmp_path / "data.csv", tmp_path / "out", epochs=1).data.photos == {
        "train": 24,
        "val": 4,
    }


def test_a_full_disk_gets_a_message_and_keeps_the_last_checkpoint(tmp_path):
    checkpoint = Checkpoint(tmp_path, "run")
    checkpoint.save({"epoch": 1})
    if not Path("/dev/full").exists():
        pytest.skip("there is no /dev/full")
    (tmp_path / ".checkpoint.pt.new").symlink_to("/dev/full")
    with pytest.raises(RiceleafError, match="No space left"):
        checkpoint.save({"epoch": 2})
    assert checkpoint.load() == {"epoch": 1}


def test_loaders_need_no_shared_memory(own_photos, tmp_path):
    samples = [replace(sample, split="train") for sample in read_dataset(own_photos)]
    recipe, photos = named_recipe("quick", "ab-se-densenet"), prepare(samples, tmp_path, False)
    plan = Plan("ab-se-densenet", recipe, sorted(OWN_CLASSES), photos)
    (batch,) = batches(plan, Processes(CPU, cores=2), range(1))
    assert not any(part.is_shared() for part in batch)


def test_some_tungro_views_are_yellowed_healthy_leaves(tmp_path):
    sheet = Image.new("RGB", (320, 240), (220, 218, 235))
    sheet.paste((60, 140, 40), (0, 90, 320, 150))
    for name, picture in (("Healthy", sheet), ("tungro", leaf()), ("other_problem", leaf(1))):
        (tmp_path / "data" / name).mkdir(parents=True)
        picture.save(tmp_path / "data" / name / "a.png")
    photos = prepare(read_dataset(tmp_path / "data"), tmp_path / "copies", skip_unreadable=False)
    drawn = views(photos, ["Healthy", "tungro", "other_problem"], named_recipe("field", "rice-vit"))
    targets = np.array([drawn.view(index, 56).target for index in range(300)])
    tungro = targets[targets[:, 1] > 0]
    np.testing.assert_allclose(targets.sum(axis=1), 1, atol=1e-6)
    assert 0.15 < np.isclose(tungro[:, 2], 0.3).mean() < 0.45
