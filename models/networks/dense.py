"""The parts that the networks share."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
GROWTH = 32
BOTTLENECK = 4 * GROWTH


def sequence(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def dense_layer(channels: int, **spatial: nn.Module) -> nn.Sequential:
    """A 1x1 bottleneck, then the `spatial` layers, which give GROWTH new channels."""
    return sequence(
        norm1=nn.BatchNorm2d(channels),
        relu1=nn.ReLU(inplace=True),
        conv1=nn.Conv2d(channels, BOTTLENECK, 1, bias=False),
        norm2=nn.BatchNorm2d(BOTTLENECK),
        relu2=nn.ReLU(inplace=True),
        **spatial,
    )


def transition(channels: int) -> nn.Sequential:
    # Pooling commutes with a 1x1 convolution, and pooling first is a quarter of the work.
    return sequence(
        norm=nn.BatchNorm2d(channels),
        relu=nn.ReLU(inplace=True),
        pool=nn.AvgPool2d(2),
        conv=nn.Conv2d(channels, channels // 2, 1, bias=False),
    )


class DenseBlock(nn.Module):
    """Each layer reads the block's input and the output of every layer before it."""

    def __init__(self, channels: int, depth: int, layer: Callable[[int], nn.Module]) -> None:
        super().__init__()
        for index in range(depth):
            self.add_module(f"denselayer{index + 1}", layer(channels + index * GROWTH))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.children():
            x = torch.cat([x, layer(x)], dim=1)
        return x


class Network(nn.Module):
    """Features, a global average pool and one linear layer, over uint8 NHWC pixels."""

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, features: nn.Sequential, channels: int, outputs: int) -> None:
        super().__init__()
        self.features = features
        self.classifier = nn.Linear(channels, outputs)
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("inverse_std", 1 / torch.tensor(IMAGENET_STD), persistent=False)

    def normalised(self, pixels: Tensor) -> Tensor:
        scaled = (pixels.float() - self.mean) * self.inverse_std
        return scaled.to(next(self.features.parameters()).dtype).permute(0, 3, 1, 2)

    def feature_map(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.features(self.normalised(pixels))
        return features

    def pooled(self, feature_map: Tensor) -> Tensor:
        """What the classifier reads."""
        return feature_map.mean(dim=(2, 3), dtype=torch.float32)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fields of `Scores`, each with a batch axis in front.

        Behind a global pool and a linear layer, Grad-CAM's channel weights are that layer's own,
        so the maps need no backward pass.
        """
        feature_map = self.feature_map(pixels).float()
        features = self.pooled(feature_map)
        maps = nn.functional.conv2d(feature_map, self.classifier.weight[:, :, None, None])
        return self.classifier(features), features, maps
