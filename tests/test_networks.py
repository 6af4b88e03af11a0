import numpy as np
import pytest
import torch

from models.networks import ARCHITECTURES, build_network
from models.networks.attention import ResAttention, SqueezeExcite
from models.networks.dense import transition


def test_ricedra_net_has_the_papers_parameter_count():
    assert sum(p.numel() for p in build_network("ricedra-net", 4).parameters()) == 7_564_236


@pytest.mark.parametrize(
    ("architecture", "count"),
    [("ab-se-densenet-1", 2), ("ab-se-densenet-2", 18), ("ab-se-densenet", 20)],
)
def test_squeeze_excitation_placements(architecture, count):
    modules = build_network(architecture, 5).modules()
    assert sum(isinstance(module, SqueezeExcite) for module in modules) == count


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_network_ends_in_a_7x7_map(architecture):
    network = build_network(architecture, 5).eval()
    logits, _, maps = network(torch.zeros(2, 224, 224, 3, dtype=torch.uint8))
    assert maps.shape == (2, 5, 7, 7)
    torch.testing.assert_close(maps.mean(dim=(2, 3)) + network.classifier.bias, logits)


def test_pooling_first_keeps_a_transitions_result():
    layer, x = transition(8).eval(), torch.randn(2, 8, 6, 6)
    torch.testing.assert_close(layer(x), layer.pool(layer.conv(layer.relu(layer.norm(x)))))


@torch.no_grad()
def test_res_attention_follows_the_papers_equations():
    torch.manual_seed(0)
    module, x = ResAttention(16, 3), torch.randn(2, 16, 5, 5)
    for parameter in module.parameters():
        parameter.normal_()

    def mlp(vector):
        return module.excite(module.squeeze(vector).relu())

    channel = x * (mlp(x.mean((2, 3))) + mlp(x.amax((2, 3)))).sigmoid()[..., None, None]
    spatial = module.spatial(torch.stack([channel.mean(1), channel.amax(1)], 1)).sigmoid()
    np.testing.assert_allclose(module(x), x + channel * spatial, atol=1e-5)
