"""The saved state of a run that has not finished."""

import io
from pathlib import Path
from typing import Any

import torch

from riceleaf.models.errors import RiceleafError
from riceleaf.models.files import staged


class Checkpoint:
    def __init__(self, folder: Path, identity: str) -> None:
        """`identity` tells this run from any with other data or another recipe."""
        self._path = folder / "checkpoint.pt"
        self._identity = identity

    def load(self) -> dict[str, Any]:
        """What was last saved, or nothing."""
        if not self._path.exists():
            return {}
        saved: dict[str, Any] = torch.load(self._path, map_location="cpu", weights_only=True)
        if saved.pop("identity") != self._identity:
            raise RiceleafError(
                f"{self._path.parent} holds a stopped run with other data or options. "
                "Repeat that run's command to resume it, or remove the folder."
            )
        return saved

    def save(self, state: dict[str, Any]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        saved = (
            io.BytesIO()
        )  # torch's own writer hides the cause of a failure, such as a full disk.
        torch.save({**state, "identity": self._identity}, saved)
        try:
            with staged(self._path) as staging:
                staging.write_bytes(saved.getbuffer())
        except OSError as error:
            raise RiceleafError(
                f"The run cannot be saved in {self._path.parent}: {error.strerror}. "
                "Mend that, then repeat the command to resume."
            ) from None

    def remove(self) -> None:
        self._path.unlink()
