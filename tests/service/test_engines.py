import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch

from riceleaf.models import gpu
from riceleaf.models.bundle import Bundle
from riceleaf.models.errors import RiceleafError
from riceleaf.models.networks.weights import load_network
from riceleaf.models.photo.decoding import Photo
from riceleaf.models.photo.heatmap import grad_cam
from riceleaf.models.scores import reference_pixels
from riceleaf.service.choices import EngineChoice
from riceleaf.service.errors import EngineFailure
from riceleaf.service.inference.engines import open_engine
from riceleaf.service.inference.engines.base import warm_up
from riceleaf.service.inference.engines.torch_engine import TorchEngine
from riceleaf.training.data.dataset import read_dataset
from riceleaf.training.fit.processes import joined
from tests.helpers.bundles import SMALL, edit_card
from tests.helpers.client import batch
from tests.helpers.pictures import jpeg
from tests.helpers.servers import metric, serving

PHOTOS = [Photo(jpeg(seed), 224).pixels() for seed in range(4)]
ENGINES = {
    "openvino": lambda bundle: open_engine(bundle, EngineChoice("cpu")),
    "openvino fp32": lambda bundle: open_engine(bundle, EngineChoice("cpu", precision="fp32")),
    "torch fp32": lambda bundle: TorchEngine(bundle, "cpu", full_precision=True),
    "cuda": lambda bundle: TorchEngine(bundle, "cuda", full_precision=False),
}
ON_GPU = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(scope="module")
def autograd(bundle):
    """For each photo: fp32 logits, and the top class's signed Grad-CAM by a real backward pass."""
    network = load_network(bundle)
    with torch.no_grad():
        features = network.feature_map(torch.from_numpy(np.stack(PHOTOS)))
    features.requires_grad_()
    logits = network.classifier(features.mean(dim=(2, 3)))
    (gradients,) = torch.autograd.grad(logits.amax(dim=1).sum(), features)
    cams = (gradients.mean(dim=(2, 3), keepdim=True) * features).sum(dim=1)
    return logits.detach().numpy(), cams.detach().numpy()


@pytest.mark.parametrize("name", [*list(ENGINES)[:-1], ON_GPU])
def test_logits_and_heat_maps_match_fp32_autograd(bundle, autograd, name):
    engine = ENGINES[name](bundle)
    tolerances = {"fp32": (0.005, 0.002)}
    of_logits, of_maps = tolerances.get(engine.precision, (0.2, 0.02))
    results = [*engine.run(PHOTOS, alone=False), *engine.run(PHOTOS[:1], alone=True)]
    for index, scores in zip([0, 1, 2, 3, 0], results, strict=True):
        logits, cam = autograd[0][index], autograd[1][index]
        np.testing.assert_allclose(scores.logits, logits, atol=of_logits)
        # Scaled by its whole range: Grad-CAM's own scale, its peak, can be close to zero.
        served = scores.maps[logits.argmax()]
        errors = np.abs(served / np.ptp(served) - cam / np.ptp(cam))
        # rice-vit weighs its patches by a softmax, which magnifies the rounding in the top few.
        assert (errors.max() if engine.precision == "fp32" else errors.mean()) <= of_maps
        assert np.corrcoef(grad_cam(served).ravel(), cam.clip(0).ravel())[0, 1] > 0.98


def test_the_half_precision_of_the_cuda_engine_passes_its_self_check():
    # Only the small network, since most CPUs emulate fp16 very slowly.
    engine = TorchEngine(Bundle(SMALL), "cpu", full_precision=False)
    (scores,) = engine.run([reference_pixels(224)], alone=True)
    np.testing.assert_allclose(scores.logits, engine.bundle.card.reference_logits, atol=0.05)


@pytest.mark.parametrize("name", ["torch fp32", ON_GPU])
def test_padding_and_later_batches_leave_answers_alone(name):
    engine = ENGINES[name](Bundle(SMALL))
    whole = engine.run(PHOTOS, alone=False)
    padded = engine.run(PHOTOS[:0:-1], alone=False)
    np.testing.assert_allclose(
        [each.logits for each in padded], [each.logits for each in whole[:0:-1]], atol=0.02
    )


@pytest.mark.gpu
def test_cuda_neither_recaptures_nor_grows(bundle, monkeypatch):
    engine = open_engine(bundle, EngineChoice(device="cuda"))
    assert engine.precision == "fp16"
    warm_up(engine)
    monkeypatch.setattr(engine, "_capture", lambda _: pytest.fail("a graph was captured again"))
    reserved = torch.cuda.memory_reserved()
    for count in range(1, engine.batch_sizes[-1] + 1):
        assert len(engine.run(PHOTOS[:1] * count, alone=False)) == count
    assert torch.cuda.memory_reserved() == reserved


@pytest.mark.gpu
def test_cuda_engines_stay_right_while_others_come_and_go(bundle):
    def opened():
        warm_up(engine := open_engine(bundle, EngineChoice(device="cuda")))
        return engine

    dropped, staying = opened(), opened()
    wanted = [each.logits for each in staying.run(PHOTOS, alone=False)]
    del dropped
    torch.cuda.empty_cache()
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(opened)
        while not loading.done():
            np.testing.assert_array_equal([s.logits for s in staying.run(PHOTOS, False)], wanted)
    np.testing.assert_allclose(loading.result().run(PHOTOS, False)[0].logits, wanted[0], atol=0.02)


@pytest.mark.gpu
def test_workers_serve_from_one_copy_on_the_gpu():
    with serving(device="cuda", workers=3, models=SMALL) as client:
        results = batch(client, *[jpeg()] * 64).json()["results"]
        assert len({round(each["probabilities"]["blast"], 1) for each in results}) == 1
        assert metric(client, "riceleaf_model_info", device="cuda", precision="fp16") == 1
        workers = psutil.Process(client.process.pid).children()
        assert not any("libcuda" in part.path for each in workers for part in each.memory_maps())


@pytest.mark.parametrize("device", ["cpu", ON_GPU])
def test_the_default_engine_agrees_with_fp32_on_real_photos(bundle, real_data, device):
    samples = [s for s in read_dataset(real_data / "data/farms.csv") if s.split == "test"][::10]
    photos = [Photo.from_file(sample.path, 224).pixels() for sample in samples]
    answers = []
    for choice in (EngineChoice(device), EngineChoice("cpu", "torch", "fp32")):
        engine = open_engine(bundle, choice)
        answers.append([bundle.rule.decide(engine.run([p], True)[0]).likeliest for p in photos])
    assert np.equal(*answers).mean() >= 0.98


def test_an_engine_that_misses_the_reference_is_refused(tmp_path):
    copy = shutil.copytree(SMALL, tmp_path / "copy")
    edit_card(copy, reference_logits=[x + 1 for x in Bundle(SMALL).card.reference_logits])
    with pytest.raises(EngineFailure, match=r"in fp32 is .* away from the reference"):
        open_engine(Bundle(copy), EngineChoice())


def test_a_signal_is_survived_after_engines_are_dropped():
    program = f"""
import pathlib, signal
from riceleaf.service.inference.engines import Bundle
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.engines import open_engine
bundle = Bundle(pathlib.Path({str(SMALL)!r}))
first, second = (open_engine(bundle, EngineChoice("cpu")) for _ in range(2))
del first, second
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"handled"


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error_and_auto_is_not():
    assert open_engine(Bundle(SMALL), EngineChoice()).device == "cpu"
    with pytest.raises(RiceleafError, match="cuda cannot be used"):
        open_engine(Bundle(SMALL), EngineChoice(device="cuda"))


def test_torchs_out_of_memory_becomes_a_passing_error(monkeypatch):
    def exhausted(_):
        raise torch.OutOfMemoryError

    engine = TorchEngine(Bundle(SMALL), "cpu", full_precision=True)
    with monkeypatch.context() as patch:
        patch.setattr(engine._network, "forward", exhausted)
        with pytest.raises(MemoryError):
            engine.run(PHOTOS, alone=False)
    assert len(engine.run(PHOTOS, alone=False)) == 4


def test_tf32_is_off_while_an_engine_runs_and_only_then():
    engine, seen = TorchEngine(Bundle(SMALL), "cpu", full_precision=True), []
    engine._network.register_forward_hook(lambda *_: seen.append(torch.backends.cudnn.allow_tf32))
    engine.run(PHOTOS[:1], alone=True)
    assert (seen, torch.backends.cudnn.allow_tf32) == ([False], True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_that_torch_cannot_run_is_passed_over(monkeypatch, caplog):
    monkeypatch.setattr(gpu, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert open_engine(Bundle(SMALL), EngineChoice()).device == "cpu"
    with joined("auto") as processes:
        assert processes.device.type == "cpu"
    assert caplog.text.count("cannot run this GPU") == 2
    with pytest.raises(RiceleafError, match="cannot run this GPU"):
        open_engine(Bundle(SMALL), EngineChoice(device="cuda"))
