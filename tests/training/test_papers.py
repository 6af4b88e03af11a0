import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from riceleaf.cli import main
from riceleaf.models.errors import RiceleafError
from riceleaf.training.data.dataset import read_dataset
from riceleaf.training.papers import leaf_finder, results, single_background
from riceleaf.training.papers.experiments import EXPERIMENTS, Experiment

CPU = torch.device("cpu")


def refuse(repository):
    raise RiceleafError(f"{repository} could not be downloaded.")


@pytest.fixture
def tiny_recipes(monkeypatch):
    recipe = Experiment.recipe
    small = {"batch_size": 4, "starting_weights": "out/of-reach"}
    monkeypatch.setattr(leaf_finder, "GRID", 8)
    monkeypatch.setattr(results, "download", refuse)
    monkeypatch.setattr(Experiment, "recipe", lambda self: replace(recipe(self), **small))


def test_every_experiment_has_a_recipe_of_its_papers_length():
    lengths = {(each.paper, each.recipe().epochs) for each in EXPERIMENTS}
    assert lengths == {("ricedra", 30), ("abse", 50)}
    assert len(EXPERIMENTS) == 7 + 2 + 19 + 7 + 5


@pytest.mark.usefixtures("tiny_recipes")
def test_results_stand_beside_the_papers_and_are_not_run_twice(own_photos, tmp_path, monkeypatch):
    command = ["reproduce", f"--ricedra={own_photos}", f"--abse={own_photos}", f"--out={tmp_path}"]
    command += ["--epochs=1", "--side=64", "--only=abse/eca*", "--only=ricedra/mobilenet*/paper"]
    assert main(command) == 0
    result = json.loads(next(tmp_path.glob("ricedra/mobile*/*/paper-1-*.json")).read_text())
    measured = [f"{100 * result['accuracy'][test]['value']:.2f}" for test in ("CBG", "SBG")]
    lines = (tmp_path / "tables.md").read_text().splitlines()
    rows = {cells[0]: cells[1:] for cells in (line.strip("| ").split(" | ") for line in lines)}
    mobilenet = rows["MobileNet, from random weights"]
    assert rows["AB-ECA-DenseNet"][:3] == ["1", "64", "99.20"]
    assert "not run" not in rows["AB-ECA-DenseNet"]
    assert mobilenet[4::3] == rows["AlexNet"][3:5] == ["not run"] * 2
    assert mobilenet[3::3] == measured
    monkeypatch.setattr(results, "fit", lambda *_: pytest.fail("a finished run began again"))
    assert main(command) == 0
    assert main([*command, "--only=nope"]) == 2
    (tmp_path / "other.csv").write_text("path,label\na.jpg,a\nb.jpg,b\n")
    assert main([*command, f"--abse={tmp_path / 'other.csv'}"]) == 2


@pytest.mark.usefixtures("tiny_recipes")
def test_only_training_photos_are_swapped_for_their_cut_outs(own_photos, tmp_path):
    data = results.PaperData(own_photos, tmp_path / "copies", tmp_path, CPU)
    pairs = list(zip(data.photos["paper"], data.with_cut_outs("paper"), strict=True))
    assert all(replace(new.sample, path=old.sample.path) == old.sample for old, new in pairs)
    swapped = [old.sample.split for old, new in pairs if old.sample.path != new.sample.path]
    assert swapped == ["train"] * math.ceil(
        sum(old.sample.split == "train" for old, _ in pairs) / 8
    )
    assert len(list(tmp_path.glob("cut-outs-*/*-black.png"))) == len(swapped)


@pytest.mark.usefixtures("tiny_recipes")
def test_a_cut_out_is_made_once(own_photos, tmp_path, monkeypatch):
    samples = read_dataset(own_photos)
    first = single_background.CutOuts(samples, tmp_path, CPU).of(samples[3:5], "black")
    monkeypatch.setattr(single_background, "LeafFinder", lambda *_: pytest.fail("it began again"))
    assert single_background.CutOuts(samples, tmp_path, CPU).of(samples[4:5], "black") == first[1:]


def on_soil(seed):
    """A blade with a grey lesion, and where it lies."""
    random = np.random.default_rng(seed)
    soil = random.integers(-40, 40, (40, 40, 1)) + np.array([110, 100, 90])
    photo = Image.fromarray(soil.astype(np.uint8)).resize((320, 320), Image.Resampling.BICUBIC)
    veins = random.integers(-20, 20, (110, 1, 1)) + np.full((110, 320, 3), 150)
    blade = Image.fromarray((veins * [0.6, 1.1, 0.3]).astype(np.uint8))
    ImageDraw.Draw(blade).ellipse((140, 45, 180, 65), (130, 120, 110), "brown", 3)
    photo.paste(blade, (0, top := int(random.integers(40, 170))))
    return (photo.transpose(Image.Transpose.TRANSPOSE) if seed % 2 else photo), top


def test_a_single_background_copy_keeps_each_leaf_with_its_lesion(tmp_path):
    for seed in range(8):
        (folder := tmp_path / "photos" / "ab"[seed // 4]).mkdir(parents=True, exist_ok=True)
        on_soil(seed)[0].save(folder / f"{seed}.png")
    assert main(["sbg", str(tmp_path / "photos"), "--out", str(tmp_path / "sbg")]) == 0
    for manifest, level in (("manifest.csv", 0), ("manifest-white.csv", 255)):
        copies = read_dataset(tmp_path / "sbg" / manifest)
        assert [each.label for each in copies] == list("aaaabbbb")
        for seed, copy in enumerate(copies):
            with Image.open(copy.path) as picture:
                kept, top = (np.asarray(picture) != level).any(axis=2), on_soil(seed)[1]
            kept = kept.T if seed % 2 else kept
            assert kept[top + 8 : top + 102].mean() > 0.95
            assert kept[top + 45 : top + 65, 140:180].all()
            assert np.concatenate([kept[: top - 15], kept[top + 125 :]]).mean() < 0.1
    assert ",=" not in (tmp_path / "sbg/manifest.csv").read_text(encoding="utf-8")
