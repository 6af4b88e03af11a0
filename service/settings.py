"""The settings of the server, the commands and the library. Each is also a RICELEAF_* variable."""

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from riceleaf.models.cores import usable_cores
from riceleaf.models.errors import RiceleafError
from riceleaf.models.shelf import SHIPPED
from riceleaf.service.choices import Device, EngineChoice, EngineName, Precision

MIB = 2**20
_PREFIX = "RICELEAF_"
_OTHER_LEVELS = {"debug": "info", "warn": "warning", "critical": "error"}
_FROM_KUBERNETES = re.compile(r"(.*_)?(SERVICE_.*|PORT|PORT_\d+_.*)")
_LIKE_A_KEY = re.compile("KEY|TOKEN|SECRET|PASSWORD|AUTH")


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _keys(value: object) -> object:
    keys = _split(value)
    if value and not keys:
        raise ValueError("it is set, and holds no key")
    return keys


def _origins(value: object) -> object:
    """As a browser sends them: in lower case, with no path and no default port."""
    origins = _split(value)
    return [_origin(each) for each in origins] if isinstance(origins, list) else origins


def _origin(text: str) -> str:
    if text in ("*", "null"):
        return text
    url = urlsplit(text.lower())
    if not url.scheme or not url.netloc:
        raise ValueError("an origin looks like https://farm.example")
    default_port = {"http": ":80", "https": ":443"}.get(url.scheme, "")
    return f"{url.scheme}://{url.netloc.removesuffix(default_port)}"


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _level(value: object) -> object:
    word = _word(value)
    return _OTHER_LEVELS.get(str(word), word)


def _unless_link(default: int | None) -> BeforeValidator:
    """Kubernetes sets NAME_PORT to a URL for each Service, and one may be named riceleaf."""
    return BeforeValidator(lambda value: default if str(value).startswith("tcp://") else value)


def _paths(value: object) -> object:
    return (
        list(filter(None, str(value).split(os.pathsep))) if isinstance(value, str | Path) else value
    )


class ModelSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, hide_input_in_errors=True
    )

    models: Annotated[list[Path], NoDecode, BeforeValidator(_paths), Field(min_length=1)] = [
        SHIPPED
    ]
    device: Annotated[Device, BeforeValidator(_word)] = "auto"
    engine: Annotated[EngineName, BeforeValidator(_word)] = "auto"
    precision: Annotated[Precision, BeforeValidator(_word)] = "auto"

    @classmethod
    def given(cls, stated: Mapping[str, Any]) -> Self:
        """What is `stated` and not None comes before its variable."""
        try:
            return cls(
                **{k: v for k, v in stated.items() if k in cls.model_fields and v is not None}
            )
        except ValidationError as error:
            first = error.errors()[0]
            setting = f"{_PREFIX}{first['loc'][0]}".upper() if first["loc"] else "A setting"
            raise RiceleafError(f"{setting} is wrong: {first['msg']}.") from None

    @property
    def engine_choice(self) -> EngineChoice:
        return EngineChoice(self.device, self.engine, self.precision)


class Settings(ModelSettings):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), _unless_link(8000)] = 8000
    workers: Annotated[int, Field(ge=1, le=256)] | None = None
    metrics_port: Annotated[int | None, Field(ge=1, le=65535), _unless_link(None)] = None
    api_keys: Annotated[list[SecretStr], NoDecode, BeforeValidator(_keys)] = []
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_origins)] = []
    max_batch_photos: PositiveInt = 64
    max_request_mib: PositiveInt = 256
    max_queue_photos: PositiveInt = Field(default_factory=lambda: max(128, 32 * usable_cores()))
    max_queue_mib: PositiveInt = 256
    upload_seconds: PositiveFloat = 120
    reload_seconds: PositiveFloat = 2
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(_level)] = "info"

    @model_validator(mode="after")
    def _queue_holds_a_request(self) -> Self:
        # Otherwise a request within the limits would be told to retry for ever.
        if self.max_queue_photos < self.max_batch_photos:
            raise ValueError("max_queue_photos must be at least max_batch_photos")
        if self.max_queue_mib < self.max_request_mib:
            raise ValueError("max_queue_mib must be at least max_request_mib")
        if self.metrics_port == self.port:
            raise ValueError("metrics_port must differ from port")
        return self


def refuse_mistyped(variables: Mapping[str, str]) -> None:
    """A setting that is silently ignored can leave the service open to all."""
    known = [name.upper() for name in Settings.model_fields]
    for variable, value in variables.items():
        name = variable.upper().removeprefix(_PREFIX)
        ours = variable.upper().startswith(_PREFIX)
        if not ours or not value or name in known or _FROM_KUBERNETES.fullmatch(name):
            continue
        meant = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
        meant += [each for each in known if f"_{name}_" in f"_{each}_"]
        meant += ["API_KEYS"] if _LIKE_A_KEY.search(name) else []
        if meant:
            raise RiceleafError(f"{variable} is not a setting. Did you mean {_PREFIX}{meant[0]}?")
