"""Finding bundles: the shipped ones by name, and a user's own by folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from riceleaf.models.bundle import CARD, Bundle, read_card
from riceleaf.models.errors import BundleError, RiceleafError
from riceleaf.models.files import is_hidden

SHIPPED = Path(__file__).parent / "shipped"
# Among the bundles of one folder, these are the default before any other.
PREFERRED_MODELS = ("rice-vit", "ricedra-net")


def located(name_or_folder: str | Path) -> Path:
    """A folder, or else a shipped model."""
    folder = Path(name_or_folder)
    return SHIPPED / folder if not folder.exists() and (SHIPPED / folder).is_dir() else folder


def named_bundle(name_or_folder: str | Path) -> Bundle:
    return Bundle(located(name_or_folder))


def bundle_folders(roots: Sequence[Path]) -> list[Path]:
    """Each root that is a bundle, and the bundles directly inside the others."""
    return list(dict.fromkeys(folder for root in roots for folder in _folders_in(located(root))))


def folders_by_name(roots: Sequence[Path]) -> dict[str, Path]:
    """The default first. Only the cards are read."""
    folders: dict[str, Path] = {}
    for folder in bundle_folders(roots):
        name = read_card(folder).name
        if (other := folders.setdefault(name, folder)) != folder:
            raise BundleError(
                f'{other} and {folder} are both named {name!r}. Change "name" in the {CARD} of one.'
            )
    return {name: folders[name] for name in by_precedence(folders, roots)}


def by_precedence(folders: Mapping[str, Path], roots: Sequence[Path]) -> list[str]:
    """Their names: an earlier root's before a later one's, then the preferred, then by name."""
    places = [located(root) for root in roots]

    def rank(name: str) -> tuple[int, list[bool], str]:
        holders = (folders[name], folders[name].parent)
        place = next((n for n, root in enumerate(places) if root in holders), len(places))
        return place, [name != each for each in PREFERRED_MODELS], name

    return sorted(folders, key=rank)


def chosen_bundle(roots: Sequence[Path], name: str | None = None) -> Bundle:
    folders = folders_by_name(roots)
    if name is not None and name not in folders:
        raise RiceleafError(f"There is no model {name!r}. Choose one of: {', '.join(folders)}.")
    return Bundle(folders[name or next(iter(folders))])


def _folders_in(root: Path) -> list[Path]:
    if (root / CARD).exists():
        return [root]
    folders = sorted(card.parent for card in root.glob(f"*/{CARD}"))
    if folders := [folder for folder in folders if not is_hidden(folder.name)]:
        return folders
    shipped = ", ".join(sorted(card.parent.name for card in SHIPPED.glob(f"*/{CARD}")))
    raise BundleError(
        f"There is no bundle in {root}. Give a folder with a {CARD}, or one of: {shipped}."
    )
