"""A frozen teacher's view of each training photo, which the network learns to predict.

Labels alone let a network forget all that does not separate these collections. The teacher sees
each photo once, so it costs one pass and not one for each epoch.
"""

import timm
import torch
from torch import Tensor

from training.dataset import Sample
from training.precision import training_dtype
from training.pretrained import download
from training.scoring import pixel_batches

TEACHER_SIDE = 224


@torch.no_grad()
def teacher_features(name: str, samples: list[Sample], device: torch.device) -> Tensor:
    """A vision transformer's class token and mean patch for each photo, standardised."""
    dtype = training_dtype(device)
    teacher = timm.create_model(
        name,
        pretrained=True,
        pretrained_cfg_overlay={"file": download(f"timm/{name}")},
        img_size=TEACHER_SIDE,
    ).to(device, dtype)
    teacher.eval()
    config = timm.data.resolve_model_data_config(teacher)  # type: ignore[no-untyped-call, attr-defined]
    mean, std = (255 * torch.tensor(config[key], device=device) for key in ("mean", "std"))
    batches = []
    for pixels in pixel_batches(samples, TEACHER_SIDE, device, "Teacher"):
        normalised = ((pixels - mean) / std).permute(0, 3, 1, 2).to(dtype)
        tokens = teacher.forward_features(normalised).float()  # type: ignore[operator]
        batches.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    features = torch.cat(batches)
    return (features - features.mean(dim=0)) / features.std(dim=0).clamp_min(1e-6)
