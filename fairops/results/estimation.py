"""What results say of groups that are known only as probabilities. docs/estimated-groups.md explains each field."""

from typing import Literal

from typing_extensions import TypedDict

# Why a figure of an estimated group cannot be measured.
NotEstimated = Literal[
    "nobody",
    "no_variation",
    "too_weak",
    "impossible",
    "no_outcomes",
    "no_reference",
    "too_close_to_tell",
    "no_method",
    "withheld",
]


class CalibrationBand(TypedDict):
    """People with a probability of a group from `low` to `high`: its mean, and the share who reported that group."""

    low: float
    high: float
    people: float
    expected: float
    reported: float


class ReportedGroup(TypedDict):
    """How many people reported a group, how many the probabilities expected, and by what its odds were multiplied."""

    group: str
    reported: float
    expected: float
    odds_factor: float
    bands: list[CalibrationBand]


class ReportedInfo(TypedDict):
    """The calibration of one column's probabilities on the `people` who reported their group."""

    column: str
    people: float
    corrected: bool
    power: float
    groups: list[ReportedGroup]


class Estimation(TypedDict):
    """Which protected columns are estimated, within which geography, and on which assumptions."""

    columns: list[str]
    place: str | None
    assumptions: list[str]
    reported: list[ReportedInfo]


class OtherEstimate(TypedDict):
    """A group's figures under another method or other probabilities, against the same reference group."""

    selection_rate: float | None
    impact_ratio: float | None
