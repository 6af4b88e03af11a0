"""One record for each architecture, so that no other code asks which network it has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from torch import Tensor, nn

from riceleaf.models.errors import RiceleafError
from riceleaf.models.networks import rice_vit
from riceleaf.models.networks.attention import Attention, Cbam, Eca, ResAttention, SqueezeExcite
from riceleaf.models.networks.baselines import alexnet, from_timm, timm_network, vgg19
from riceleaf.models.networks.dense import Network
from riceleaf.models.networks.ricedra import ricedra_net
from riceleaf.models.networks.se_densenet import se_densenet

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Architecture:
    build: Callable[[int], Network]  # From a number of outputs.
    recipe: Literal["foundation", "large", "small"]  # Which `field` recipe suits it.
    starting_weights: str | None = None  # A Hugging Face repository.
    renamed: Callable[[Weights], Weights] = dict  # Those weights under this network's names.
    side: int = 224
    stride: int = 32  # Pixels to a cell of the feature map.
    stages: tuple[str, ...] = ()  # Each one's first layer, for freezing and for learning rates.

    def small_side(self, side: int) -> int:
        """The side with about half the work of `side`, in whole cells."""
        return min(side, max(2, round(side * 0.73 / self.stride)) * self.stride)


def _small(after_transitions: Attention, inside_blocks: Attention) -> Architecture:
    build = partial(se_densenet, after_transitions=after_transitions, inside_blocks=inside_blocks)
    return Architecture(build, "small")


def _timm(name: str, weights: str, **options: bool) -> Architecture:
    build = partial(timm_network, name, **options)
    return Architecture(build, "large", f"timm/{name}.{weights}", from_timm)


_RICEDRA = Architecture(
    ricedra_net, "large", "timm/densenet121.tv_in1k", stages=("conv0", "attention1", "attention2")
)
ARCHITECTURES = {
    "rice-vit": Architecture(
        rice_vit.rice_vit,
        "foundation",
        "timm/vit_small_patch14_dinov2.lvd142m",
        rice_vit.from_dinov2,
        stride=rice_vit.PATCH,
        stages=rice_vit.STAGES,
    ),
    "ricedra-net": _RICEDRA,
    "ricedra-net-7x7": replace(
        _RICEDRA, build=partial(ricedra_net, attention=partial(ResAttention, kernel=7))
    ),
    "densenet-121": replace(_RICEDRA, build=partial(ricedra_net, attention=nn.Identity), stages=()),
    "ab-se-densenet": _small(SqueezeExcite, SqueezeExcite),
    "ab-se-densenet-1": _small(SqueezeExcite, nn.Identity),
    "ab-se-densenet-2": _small(nn.Identity, SqueezeExcite),
    "small-densenet": _small(nn.Identity, nn.Identity),
    "eca-densenet": _small(Eca, Eca),
    "cbam-densenet": _small(Cbam, Cbam),
    "alexnet": Architecture(alexnet, "large"),  # Its weights are not on Hugging Face.
    "vgg-19": Architecture(vgg19, "large", "timm/vgg19.tv_in1k"),
    "mobilenet-v2": _timm("mobilenetv2_100", "ra_in1k"),
    "resnet-50": _timm("resnet50", "a1_in1k"),
    "resnet-101": _timm("resnet101", "a1_in1k"),
    "vit": replace(
        _timm("vit_base_patch16_224", "augreg2_in21k_ft_in1k", dynamic_img_size=True), stride=16
    ),
}


def architecture_named(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise RiceleafError(
            f"Unknown architecture {name!r}. Choose one of: {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[name]


def build_network(architecture: str, outputs: int) -> Network:
    return architecture_named(architecture).build(outputs)
