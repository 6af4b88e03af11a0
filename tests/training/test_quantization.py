import copy
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from riceleaf.models.bundle import Bundle
from riceleaf.models.networks.weights import load_network
from riceleaf.models.photo.decoding import Photo
from riceleaf.models.quiet_openvino import core
from riceleaf.models.shelf import named_bundle
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.engines import int8, open_engine
from riceleaf.training.data.dataset import read_dataset
from riceleaf.training.export import int8_linears
from riceleaf.training.export.graph import traced
from riceleaf.training.export.int8_convolutions import quantize
from riceleaf.training.export.quantization import is_faithful
from riceleaf.training.export.rounding import round_together
from tests.helpers.bundles import FORMAT_3, MODELS
from tests.helpers.pictures import jpeg

PIXELS = torch.from_numpy(np.stack([Photo(jpeg(seed), 224).pixels() for seed in range(40)]))
SEEN, UNSEEN = PIXELS[:32], PIXELS[32:]
NO_VNNI = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}


@pytest.fixture(scope="module")
def network():
    return load_network(Bundle(FORMAT_3))


@torch.no_grad()
def test_both_copies_keep_the_logits_of_unseen_photos(network):
    before = network(UNSEEN)[0]
    for each in quantize(network, SEEN.split(8)):
        assert 0 < (each(UNSEEN)[0] - before).abs().max() < 0.1
    assert network(UNSEEN)[0].equal(before)


@torch.no_grad()
def test_ranges_from_dull_photos_leave_room_for_others(network):
    dull = SEEN // 8 + 200
    error = quantize(network, dull.split(8)).in_int8(UNSEEN)[0] - network(UNSEEN)[0]
    assert error.abs().mean() < 0.3  # From the peaks alone it is over 1.


@torch.no_grad()
def test_a_transformer_keeps_its_logits_too(monkeypatch):
    network = load_network(named_bundle("rice-vit"))
    before = network(UNSEEN)[0]
    quantized = int8_linears.quantize(network, SEEN.split(8))
    for each in quantized:
        assert 0 < (each(UNSEEN)[0] - before).abs().mean() < 0.1
    graph = traced(quantized.in_int8, 224)
    monkeypatch.setattr(int8, "processor_has_vnni", lambda: False)
    assert int8.fit_to_processor(graph, full_precision=False) == int8.processor_is_x86()
    logits = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(UNSEEN.numpy())
    assert np.abs(logits[0] - before.numpy()).mean() < 0.1


def test_rounding_together_beats_rounding_each_weight_alone():
    torch.manual_seed(0)
    inputs = torch.randn(500, 8) @ torch.randn(8, 64) + 0.3 * torch.randn(500, 64)
    weights = 30 * torch.randn(16, 64)
    levels = round_together(weights, inputs.T @ inputs)
    together, alone = ((inputs @ (each - weights).T).norm() for each in (levels, weights.round()))
    assert together < alone / 2


@torch.no_grad()
def test_noise_is_unfaithful_even_where_no_class_changes(network):
    noisy = copy.deepcopy(network)
    for parameter in noisy.classifier.parameters():
        parameter *= 1.5
    assert is_faithful(network, network, [UNSEEN], 0.05)
    assert not is_faithful(noisy, network, [UNSEEN], 0.05)


def test_a_bundle_from_few_photos_has_no_int8_layers(own_bundle):
    assert open_engine(Bundle(own_bundle), EngineChoice("cpu")).precision != "int8"


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 runs on x86 alone")


@on_x86
@pytest.mark.parametrize("name", MODELS)
def test_the_shipped_models_run_in_int8(name):
    assert open_engine(named_bundle(name), EngineChoice("cpu")).precision == "int8"


@on_x86
@pytest.mark.skipif(platform.system() != "Linux", reason="the processor's flags come from /proc")
def test_vnni_is_found_where_the_processor_has_it():
    has_vnni = bool({"avx512_vnni", "avx_vnni"} & set(Path("/proc/cpuinfo").read_text().split()))
    assert int8.processor_has_vnni() == has_vnni


@on_x86
def test_a_processor_that_would_overflow_is_found_out():
    probe = "from riceleaf.service.inference.engines import int8; print(int8.processor_has_vnni())"
    assert subprocess.check_output([sys.executable, "-c", probe], env=NO_VNNI).strip() == b"False"


LEAD_CHANGES = """
import sys
import numpy as np
from riceleaf.models.shelf import named_bundle
from riceleaf.service.choices import EngineChoice
from riceleaf.service.inference.engines import int8, open_engine

assert not int8.processor_has_vnni()
photos = np.load(sys.argv[1])
for name in sys.argv[2:]:
    narrow, wide = (
        open_engine(named_bundle(name), EngineChoice("cpu", precision=precision))
        for precision in ("auto", "fp32")
    )
    assert narrow.precision == "int8"
    got, wanted = (np.array([e.run([p], True)[0].logits for p in photos]) for e in (narrow, wide))
    leaders = wanted.argsort()[:, -2:]
    print(np.abs(np.diff(np.take_along_axis(got - wanted, leaders, 1))).mean())
"""


@on_x86
def test_int8_without_vnni_is_as_faithful_as_packaging_demands(real_data, tmp_path):
    samples = [s for s in read_dataset(real_data / "data/farms.csv") if s.split == "val"][::36]
    np.save(tmp_path / "photos.npy", [Photo.from_file(s.path, 224).pixels() for s in samples])
    command = [sys.executable, "-c", LEAD_CHANGES, tmp_path / "photos.npy", *MODELS]
    printed = subprocess.check_output(command, env=NO_VNNI)
    changes = [float(each) for each in printed.split()]
    assert len(changes) == len(MODELS)
    assert max(changes) < 0.05  # With every layer in int8, each model is past it.


@pytest.mark.parametrize("name", MODELS)
def test_other_processors_run_the_same_weights_in_floats(name, monkeypatch):
    bundle = named_bundle(name)
    monkeypatch.setattr(int8, "processor_is_x86", lambda: False)
    engine = open_engine(bundle, EngineChoice("cpu"))
    assert engine.precision != "int8"
    (scores,) = engine.run([UNSEEN[0].numpy()], alone=True)
    expected = load_network(bundle)(UNSEEN[:1])[0][0].detach()
    np.testing.assert_allclose(scores.logits, expected, atol=0.2)
