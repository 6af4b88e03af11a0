"""What each class means, and what to do next. The shipped text names no pesticide or dose."""

import tomllib
from pathlib import Path
from typing import TypedDict, cast

from riceleaf.models.guide import ClassGuide
from riceleaf.service.text.texts import ENGLISH, texts

_SOURCES = tomllib.loads(Path(__file__).with_name("sources.toml").read_text(encoding="utf-8"))


class Source(TypedDict):
    title: str
    url: str


class ClassEntry(TypedDict):
    name: str
    common_name: str
    pathogen: str | None
    symptoms: str | None
    confused_with: str | None
    field_check: str | None
    next_steps: list[str]
    sources: list[Source]


def class_entry(name: str, language: str = ENGLISH, own: ClassGuide | None = None) -> ClassEntry:
    """Each text that a bundle has of its `own` replaces the shipped one, in every language."""
    words = name.replace("_", " ")
    entry = {
        "name": name,
        **ClassGuide(common_name=words[:1].upper() + words[1:]).model_dump(),
        "sources": _SOURCES.get(name, []),
    }
    for guide in filter(None, (texts(language).classes.get(name), own)):
        entry |= guide.model_dump(exclude_defaults=True)
    return cast(ClassEntry, entry)
