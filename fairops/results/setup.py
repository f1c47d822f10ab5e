"""The results of the commands that start a project."""

from typing import NotRequired

from typing_extensions import TypedDict

from fairops.results.common import Group, Problem
from fairops.results.monitoring import IncidentInfo

ConfigSection = dict[str, object]  # the keys of one section of fairops.toml


class CheckResult(TypedDict):
    """The result of `check`."""

    ok: bool
    problems: list[Problem]
    error: NotRequired[Problem]  # on the command line, the first problem


class InitResult(TypedDict):
    """The result of `init`: the file that was written, what it says, and what `check` finds wrong with it."""

    config: str
    settings: dict[str, ConfigSection]
    assumptions: list[str]
    notes: list[str]
    problems: list[Problem]
    error: NotRequired[Problem]  # on the command line, the first problem


class RenameResult(TypedDict):
    """The result of `rename`."""

    name: str
    former: str
    changed: bool


# `from` is a keyword, so this one cannot be written as a class.
PlantedDrift = TypedDict("PlantedDrift", {"group": Group, "from": str})


class DemoResult(TypedDict):
    """The result of `demo`. `dag_runs` has the state of each task, by DAG."""

    simulated: bool
    config: str
    airflow: bool
    dag_runs: dict[str, dict[str, str]]
    version: int
    nights: list[str]
    planted_drift: PlantedDrift
    incidents: list[IncidentInfo]
    report: str
