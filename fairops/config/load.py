"""Reading fairops.toml, with one plain sentence for each thing wrong in it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fairops.config.settings import Config
from fairops.errors import Refused
from fairops.values import Value
from fairops.wording import suggest_nearest

Settings = TypeVar("Settings", bound=Value)

_WHY_REQUIRED = {"observed_for": ' Set it to "everyone", or to "accepted" if only accepted people get an outcome.'}


class BadSettings(Refused):
    """Every problem of one configuration, a line each."""

    def each(self) -> list[Refused]:
        return [Refused(self.code, line, self.remedy) for line in self.message.splitlines()]


def load(path: str | Path) -> Config:
    path = Path(path)
    try:
        raw = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Refused(
            "no_config",
            f"{path}: {error.strerror}.",
            "Pass --config FILE, or write a configuration with `fairops init SOURCE`.",
        ) from None
    except ValueError as error:
        raise Refused("bad_config", f"{path} is not UTF-8 TOML: {error}.", "Correct the file.") from None
    config = validated(Config, raw, where=f"{path.name}: ")
    config._folder = path.resolve().parent
    return config


def validated(model: type[Settings], raw: Mapping[str, object], where: str = "") -> Settings:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        problems = dict.fromkeys(where + _describe(model, problem) for problem in error.errors())
        remedy = "Correct the setting. docs/configuration.md lists them all."
        raise BadSettings("bad_config", "\n".join(problems), remedy) from None


def overridden(settings: Settings, changes: Mapping[str, object]) -> Settings:
    """Settings with the flags that were given laid over them."""
    # A key that is no setting stays in whatever its value, so that it is refused.
    given = {
        key: value for key, value in changes.items() if value is not None or key not in type(settings).model_fields
    }
    return validated(type(settings), settings.model_dump() | given) if given else settings


def _describe(model: type[Value], problem: ErrorDetails) -> str:
    path = [str(part) for part in problem["loc"]]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting. {suggest_nearest(path[-1], _keys_of(model, path[:-1]))}".strip()
    if problem["type"] == "missing":
        return f"{key} is required.{_WHY_REQUIRED.get(path[-1], '')}"
    # The value itself is not echoed: it may be a URL with a password in it.
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{key}: {reason}." if key else f"{reason}."


def _keys_of(model: type[Value], section: list[str]) -> list[str]:
    for name in section:
        annotation: Any = model.model_fields[name].annotation
        model = (get_args(annotation) or [annotation])[0]
    return list(model.model_fields)
