"""rice-vit: DINOv2's ViT-S/14 (Oquab et al. 2023), read through its patch tokens.

It is written out here so that the GPU engine needs torch alone.
"""

import math

import torch
from torch import Tensor, nn

from riceleaf.models.networks.dense import Network, sequence

PATCH, WIDTH, HEADS, DEPTH = 14, 384, 6, 12
GRID = 16  # Patches a side at 224 px. Other sizes stretch the positions.
STAGES = ("tokens", *(f"block{index}" for index in range(2, DEPTH + 1)))


def _stretched(positions: Tensor, rows: int) -> Tensor:
    if positions.shape[-1] == rows:
        return positions
    return nn.functional.interpolate(positions.float(), rows, mode="bicubic", antialias=True)


class _Tokens(nn.Module):
    """One summary token, then one for each patch."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.summary = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(1, WIDTH, GRID, GRID))

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patches(x)
        placed = patches + _stretched(self.positions, patches.shape[-1]).to(self.positions.dtype)
        summary = self.summary.expand(x.shape[0], -1, -1)
        return torch.cat([summary, placed.flatten(2).transpose(1, 2)], dim=1)


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.proj = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        heads = torch.unflatten(self.qkv(x), 2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.unbind(0)
        if x.is_cuda or not torch.is_grad_enabled():
            mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        else:  # On a CPU, torch's fused kernel makes a training step a third slower.
            mixed = (query * (WIDTH // HEADS) ** -0.5 @ key.mT).softmax(dim=-1) @ value
        projected: Tensor = self.proj(mixed.transpose(1, 2).flatten(2))
        return projected


class _Scale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((WIDTH,), 0.1))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.attn, self.ls1 = nn.LayerNorm(WIDTH, 1e-6), _Attention(), _Scale()
        self.norm2, self.ls2 = nn.LayerNorm(WIDTH, 1e-6), _Scale()
        self.mlp = sequence(
            fc1=nn.Linear(WIDTH, 4 * WIDTH), act=nn.GELU(), fc2=nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.ls1(self.attn(self.norm1(x)))
        mixed: Tensor = x + self.ls2(self.mlp(self.norm2(x)))
        return mixed


class _PatchMap(nn.Module):
    """The patch tokens as a feature map, each weighed by how much it has to say.

    A lesion may cover one patch in a hundred, and a plain mean would drown it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.interest = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        patches = tokens[:, 1:].float()
        count = int(patches.shape[1])
        weights = (patches * self.interest).sum(dim=2, keepdim=True).softmax(dim=1)
        rows = math.isqrt(count)
        return torch.unflatten(patches * (count * weights), 1, (rows, rows)).permute(0, 3, 1, 2)


def rice_vit(outputs: int) -> Network:
    blocks = {f"block{index + 1}": _Block() for index in range(DEPTH)}
    norm = nn.LayerNorm(WIDTH, 1e-6)
    features = sequence(tokens=_Tokens(), **blocks, norm=norm, attention=_PatchMap())
    network = Network(features, WIDTH, outputs)
    nn.init.zeros_(network.classifier.weight)  # A random head would first scramble the features.
    return network


def patch_features(network: Network, pixels: Tensor) -> Tensor:
    """[photos, patches, channels], before they are weighed."""
    tokens: Tensor = network.features[:-1](network.normalised(pixels))
    return tokens[:, 1:]


def from_dinov2(published: dict[str, Tensor]) -> dict[str, Tensor]:
    """timm's DINOv2 weights under this network's names."""
    positions = published["pos_embed"][:, 1:].transpose(1, 2)
    rows = math.isqrt(positions.shape[2])
    weights = {
        "tokens.summary": published["cls_token"] + published["pos_embed"][:, :1],
        "tokens.positions": _stretched(positions.reshape(1, WIDTH, rows, rows), GRID),
    }
    for name, tensor in published.items():
        if name.startswith("blocks."):
            _, index, rest = name.split(".", 2)
            name = f"block{int(index) + 1}.{rest}"
        weights[name.replace("patch_embed.proj", "tokens.patches")] = tensor
    return {f"features.{name}": tensor for name, tensor in weights.items()}
