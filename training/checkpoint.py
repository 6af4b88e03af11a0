"""The saved state of a run that has not finished."""

from pathlib import Path
from typing import Any

import torch

from models.errors import RiceleafError
from training.loop import Trainer


class Checkpoint:
    def __init__(self, folder: Path, fingerprint: str) -> None:
        """`fingerprint` tells this run from any with other data or another recipe."""
        self._path = folder / "checkpoint.pt"
        self._fingerprint = fingerprint

    def load(self) -> tuple[int, dict[str, Any]]:
        """The number of steps already done, and the trainer's state after them."""
        if not self._path.exists():
            return 0, {}
        saved = torch.load(self._path, map_location="cpu", weights_only=True)
        if saved["fingerprint"] != self._fingerprint:
            raise RiceleafError(
                f"{self._path.parent} holds a stopped run with other data or options. "
                "Repeat that run's command to resume it, or remove the folder."
            )
        return saved["step"], saved["trainer"]

    def save(self, trainer: Trainer, step: int) -> None:
        unfinished = self._path.with_suffix(".tmp")
        state = {"fingerprint": self._fingerprint, "step": step, "trainer": trainer.state_dict()}
        torch.save(state, unfinished)
        unfinished.replace(self._path)

    def remove(self) -> None:
        self._path.unlink()
