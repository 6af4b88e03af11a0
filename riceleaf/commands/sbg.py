from argparse import Namespace

import torch

from riceleaf.models.gpu import usable_device
from riceleaf.service.settings import ModelSettings
from riceleaf.training.data.dataset import chosen_split, read_dataset
from riceleaf.training.papers.single_background import MANIFESTS, write_single_background


def run(arguments: Namespace) -> int:
    samples = chosen_split(read_dataset(arguments.data), arguments.split)
    device = usable_device(ModelSettings.given(vars(arguments)).device)
    write_single_background(samples, arguments.out, torch.device(device))
    print(f"Look through it, then: riceleaf evaluate BUNDLE {arguments.out / MANIFESTS['black']}")
    return 0
