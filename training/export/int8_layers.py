"""Layers that compute in floats what integers will give, and export as integer operations."""

import torch
from torch import Tensor, nn

from riceleaf.models.networks.dense import Network


@torch.library.custom_op("riceleaf::to_8_bits", mutates_args=())
def to_8_bits(x: Tensor, lowest: int) -> Tensor:
    """The nearest of 256 integers. It is one operation, so that the graph can find it."""
    return x.round().clamp_(lowest, lowest + 255)


to_8_bits.register_fake(lambda x, lowest: torch.empty_like(x))


class Int8Conv(nn.Module):
    """Its input is counted in steps from 0 to 255, and its weights are `levels` times `scales`."""

    def __init__(self, like: nn.Conv2d, levels: Tensor, scales: Tensor) -> None:
        super().__init__()
        self.stride, self.padding = like.stride, like.padding
        self.levels, self.scales = nn.Buffer(levels), nn.Buffer(scales)

    def forward(self, x: Tensor) -> Tensor:
        integers = to_8_bits(x, 0)
        weight = self.levels.float() * self.scales
        return nn.functional.conv2d(integers, weight, None, self.stride, self.padding)


class Int8Linear(nn.Module):
    """It counts its input in `steps` from `centre`, from -128 to 127."""

    def __init__(
        self, centre: Tensor, steps: Tensor, levels: Tensor, scales: Tensor, bias: Tensor
    ) -> None:
        super().__init__()
        self.gain, self.offset = nn.Buffer(1 / steps), nn.Buffer(-centre / steps)
        self.levels, self.scales = nn.Buffer(levels.contiguous()), nn.Buffer(scales)
        self.bias = nn.Buffer(bias)

    def forward(self, x: Tensor) -> Tensor:
        counted = x * self.gain + self.offset
        integers = to_8_bits(counted, -128)
        return nn.functional.linear(integers, self.levels.float() * self.scales, self.bias)


class Int8Stem(nn.Module):
    """Reads the pixels as they are. The normalisation becomes a border and a bias."""

    def __init__(self, conv: Int8Conv, mean: Tensor) -> None:
        super().__init__()
        self.conv, self.border = conv, conv.levels.shape[-1] // 2
        conv.padding = (0, 0)
        self.colour = nn.Buffer(mean.round().to(torch.uint8))
        on_the_mean = conv.levels * conv.scales * mean[:, None, None]
        self.bias = nn.Buffer(-on_the_mean.sum(dim=(1, 2, 3))[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        rows = pixels.flatten(2)  # Whole rows are copied much faster than single pixels.
        sides = self.colour.repeat(self.border).expand(rows.shape[0], rows.shape[1], -1)
        rows = torch.cat([sides, rows, sides], dim=2)
        ends = self.colour.repeat(rows.shape[2] // 3).expand(rows.shape[0], self.border, -1)
        framed = torch.unflatten(torch.cat([ends, rows, ends], dim=1), 2, (-1, 3))
        stem: Tensor = self.conv(framed.permute(0, 3, 1, 2).float()) + self.bias
        return stem


class Floor(nn.Module):
    """Stands in for a ReLU before an `Int8Conv`, which clips at zero by itself.

    OpenVINO would drop a ReLU, and then round in three slow passes instead of one.
    """

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(min=-1)


class Int8Network(Network):
    def __init__(self, network: Network) -> None:
        """Shares the layers of `network`, whose first must be an `Int8Stem`."""
        super().__init__(network.features, 1, 1)
        self.classifier = network.classifier

    def feature_map(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.features(pixels)
        return features
