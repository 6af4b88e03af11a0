"""Gives every photo a split, keeping each scene on one side."""

import random
from collections import defaultdict
from dataclasses import replace

from models.errors import RiceleafError
from training.dataset import Sample

HELD_OUT_SHARE = 0.15


def assign_splits(samples: list[Sample], seed: int) -> list[Sample]:
    """Stated splits stand, except that a missing validation split is cut from the training one."""
    stated = {sample.split for sample in samples} - {""}
    to_cut = ["val", "test"] if not stated else [] if "val" in stated else ["val"]
    chosen = {s.group: s.split for s in samples if s.split and (s.split != "train" or not to_cut)}
    open_scenes: defaultdict[str, set[str]] = defaultdict(set)
    for sample in samples:
        open_scenes[sample.label].add(sample.group)
    for label in sorted(open_scenes):
        scenes = sorted(group for group in open_scenes[label] if group not in chosen)
        random.Random(seed).shuffle(scenes)
        count = max(1, round(HELD_OUT_SHARE * len(scenes)))
        for split in to_cut:
            if len(scenes) > count:
                chosen |= {scenes.pop(): split for _ in range(count)}
        chosen |= dict.fromkeys(scenes, "train")

    def split_of(sample: Sample) -> str:
        if sample.split == "train":
            return "val" if to_cut and chosen[sample.group] == "val" else "train"
        return sample.split or chosen[sample.group]

    assigned = [replace(sample, split=split_of(sample)) for sample in samples]
    if untrained := set(open_scenes) - {s.label for s in assigned if s.split == "train"}:
        raise RiceleafError(f"No training photo has the label {min(untrained)!r}. Add some.")
    return assigned
