"""Reads fairops.toml, and says in one plain sentence each thing that is wrong in it."""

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
    """An error whose message has a line for each problem of one configuration."""

    def split(self) -> list[Refused]:
        """Return a separate error for each problem."""
        return [Refused(self.code, line, self.remedy) for line in self.message.splitlines()]


def load(path: str | Path) -> Config:
    """Read and check a configuration file. Its relative paths start from the file's folder."""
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
    config = validate_settings(Config, raw, where=f"{path.name}: ")
    config._folder = path.resolve().parent
    return config


def validate_settings(model: type[Settings], raw: Mapping[str, object], where: str = "") -> Settings:
    """Return raw settings as a checked model, or raise BadSettings. `where` starts the line of each problem."""
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        problems = dict.fromkeys(where + _describe_problem(model, problem) for problem in error.errors())
        remedy = "Correct the setting. docs/configuration.md lists them all."
        raise BadSettings("bad_config", "\n".join(problems), remedy) from None


def override_settings(settings: Settings, changes: Mapping[str, object]) -> Settings:
    """Return the settings with some values replaced, and checked again. None stands for a flag that was not given."""
    # A key that is no setting stays in whatever its value, so that it is refused.
    given = {
        key: value for key, value in changes.items() if value is not None or key not in type(settings).model_fields
    }
    return validate_settings(type(settings), settings.model_dump() | given) if given else settings


def _describe_problem(model: type[Value], problem: ErrorDetails) -> str:
    """Return one of pydantic's errors as a sentence that names the setting."""
    path = [str(part) for part in problem["loc"]]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting. {suggest_nearest(path[-1], _list_keys(model, path[:-1]))}".strip()
    if problem["type"] == "missing":
        return f"{key} is required.{_WHY_REQUIRED.get(path[-1], '')}"
    # The value itself is not echoed: it may be a URL with a password in it.
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{key}: {reason}." if key else f"{reason}."


def _list_keys(model: type[Value], section: list[str]) -> list[str]:
    """Return the keys that a section allows. `section` is the path of names that leads to it."""
    for name in section:
        annotation: Any = model.model_fields[name].annotation
        alternatives = get_args(annotation)  # an optional section is annotated `Section | None`
        model = alternatives[0] if alternatives else annotation
    return list(model.model_fields)
