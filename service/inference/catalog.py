"""The models being served, kept in step with their folders."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from riceleaf.models.bundle import Bundle, stamp
from riceleaf.models.errors import BundleError
from riceleaf.models.memory import return_freed_memory
from riceleaf.models.shelf import bundle_folders, by_precedence, folders_by_name, located
from riceleaf.service.choices import EngineChoice
from riceleaf.service.errors import UnknownModel
from riceleaf.service.inference.engines import open_engine
from riceleaf.service.inference.engines.base import Engine, Model, warm_up

logger = logging.getLogger("riceleaf")


class Served[AnyModel: Model]:
    """The models by name, the default first."""

    engines: dict[str, AnyModel]  # Replaced whole, never changed, so it is read without a lock.
    refused: set[Path]  # Folders whose present contents could not be loaded.

    @property
    def default(self) -> str:
        return next(iter(self.engines))

    def engine(self, name: str | None) -> AnyModel:
        engines = self.engines
        if engine := engines.get(next(iter(engines)) if name is None else name):
            return engine
        raise UnknownModel(f"There is no such model. Choose one of: {', '.join(engines)}.")


class Catalog(Served[Engine]):
    def __init__(self, roots: Sequence[Path], choice: EngineChoice) -> None:
        self._roots = roots
        self._choice = choice
        self._stamps = {folder: stamp(folder) for folder in bundle_folders(roots)}
        self._unsettled = self._stamps
        self.refused = set()
        folders = list(folders_by_name(roots).values())
        asked_for = {folders[0], *map(located, roots)}
        with ThreadPoolExecutor() as loaders:
            engines = loaders.map(lambda each: self._load(Bundle(each), each in asked_for), folders)
            self.engines = self._default_first(engines)
        return_freed_memory()

    def refresh(self) -> bool:
        """Loads what has changed and since held still for one call. Says whether anything did."""
        try:
            stamps = {folder: stamp(folder) for folder in bundle_folders(self._roots)}
        except (BundleError, OSError):
            return False  # The folder is being swapped, and the loaded models serve on.
        settled, self._unsettled = stamps == self._unsettled, stamps
        if not settled or stamps == self._stamps:
            return False
        serving = {e.bundle.folder: e for e in self.engines.values()}
        kept = {folder: engine for folder, engine in serving.items() if folder in stamps}
        refused = set()
        for folder in stamps:
            if stamps[folder] != self._stamps.get(folder) or folder in self.refused:
                try:
                    kept[folder] = self._load_beside(folder, kept)
                except Exception as error:  # Whatever is wrong with it, the others must serve on.
                    refused.add(folder)
                    logger.error("Refused the bundle %s: %s", folder, error)
        # A refused folder may be the successor of one that has gone, so drop nothing yet.
        engines = [*(serving.values() if refused else []), *kept.values()]
        self.engines = self._default_first(engines)
        self._stamps, self.refused = stamps, refused
        return_freed_memory()
        return True

    def _default_first(self, engines: Iterable[Engine]) -> dict[str, Engine]:
        named = {engine.bundle.card.name: engine for engine in engines}
        folders = {name: engine.bundle.folder for name, engine in named.items()}
        return {name: named[name] for name in by_precedence(folders, self._roots)}

    def _load_beside(self, folder: Path, others: dict[Path, Engine]) -> Engine:
        bundle = Bundle(folder)
        for other, engine in others.items():
            if other != folder and engine.bundle.card.name == bundle.card.name:
                raise BundleError(f"{other} already serves the name {bundle.card.name!r}.")
        return self._load(bundle)

    def _load(self, bundle: Bundle, asked_for: bool = True) -> Engine:
        engine = open_engine(bundle, self._choice)
        # On a CPU each shape takes about 50 MB, so the others' wait for a request that needs them.
        if asked_for or engine.device != "cpu":
            warm_up(engine)
        logger.info(
            "Loaded %s %s on %s (%s, %s).",
            bundle.card.name,
            bundle.card.version,
            engine.device,
            engine.name,
            engine.precision,
        )
        return engine
