"""Attention modules: each rescales a feature map and keeps its shape."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

SE_REDUCTION = 4
# The RiceDRA-Net paper omits the ratio; 8 without biases gives its parameter count.
CBAM_REDUCTION = 8

Attention = Callable[[int], nn.Module]  # From a number of channels.


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // SE_REDUCTION)
        self.excite = nn.Linear(channels // SE_REDUCTION, channels)

    def forward(self, x: Tensor) -> Tensor:
        gate: Tensor = self.excite(self.squeeze(x.mean(dim=(2, 3))).relu()).sigmoid()
        return x * gate[:, :, None, None]


class Eca(nn.Module):
    """Efficient channel attention: each channel's gate reads only its neighbours."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = int(math.log2(channels) + 1) // 2 | 1
        self.mix = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate: Tensor = self.mix(x.mean(dim=(2, 3))[:, None]).sigmoid()
        return x * gate[:, 0, :, None, None]


class Cbam(nn.Module):
    """A channel gate, then a spatial gate."""

    def __init__(self, channels: int, kernel: int = 7) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // CBAM_REDUCTION, bias=False)
        self.excite = nn.Linear(channels // CBAM_REDUCTION, channels, bias=False)
        self.spatial = nn.Conv2d(2, 1, kernel, padding=kernel // 2, bias=False)
        # Flat gates at first leave pretrained features as they are, up to a scale.
        nn.init.zeros_(self.excite.weight)
        nn.init.zeros_(self.spatial.weight)

    def forward(self, x: Tensor) -> Tensor:
        average, peak = (self.squeeze(each).relu() for each in self._over_places(x))
        gated = x * self.excite(average + peak).sigmoid()[:, :, None, None]
        attended: Tensor = gated * self.spatial(self._over_channels(gated)).sigmoid()
        return attended

    # Each mean and maximum has two forms. The first exports to a faster graph. The second keeps
    # gradients channels-last, which makes a CPU's backward pass three times as fast.

    def _over_places(self, x: Tensor) -> list[Tensor]:
        if not self.training:
            return [x.mean(dim=(2, 3)), x.amax(dim=(2, 3))]
        pools = (nn.functional.avg_pool2d(x, x.shape[2:]), nn.functional.max_pool2d(x, x.shape[2:]))
        return [pool.flatten(1) for pool in pools]

    def _over_channels(self, x: Tensor) -> Tensor:
        if not self.training:
            return torch.stack([x.mean(dim=1), x.amax(dim=1)], dim=1)
        places = x.permute(0, 2, 3, 1)
        return torch.stack([places.mean(dim=3), places.max(dim=3).values], 3).permute(0, 3, 1, 2)


class ResAttention(Cbam):
    def __init__(self, channels: int, kernel: int = 3) -> None:
        super().__init__(channels, kernel)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
