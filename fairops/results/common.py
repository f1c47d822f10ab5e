"""The parts that several results share."""

from typing import Literal

from typing_extensions import TypedDict

from fairops.criteria import Rate

Group = dict[str, str]  # a value for each protected column
Spelled = dict[str, str | None]  # the same, where a value can be missing
ByRate = dict[Rate, float | None]  # None where a rate is undefined
Ends = list[float]  # the low and the high end of an interval
ObservedFor = Literal["everyone", "accepted"]
FindingLevel = Literal["attention", "unmeasured", "info"]


class Problem(TypedDict):
    """Something that is wrong, and what to do about it."""

    code: str
    message: str
    remedy: str


class Failure(TypedDict):
    """What a command prints in place of its result when it cannot finish."""

    error: Problem


class Finding(TypedDict):
    """A sentence at the top of a report."""

    level: FindingLevel
    text: str


class FileReadInfo(TypedDict):
    """A file of a source, as it was when it was read."""

    name: str
    bytes: int
    modified: str


class SourceReadInfo(TypedDict):
    """What a job read from one source."""

    section: str
    source: str
    format: str
    where: str | None
    snapshot: str | None
    file_count: int | None
    files: list[FileReadInfo]
    listing_digest: str | None
    dated: bool
