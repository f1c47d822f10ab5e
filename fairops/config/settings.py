"""The sections of fairops.toml. docs/configuration.md describes every key."""

import datetime as dt
import math
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from fairops.criteria import CriterionName
from fairops.errors import Refused
from fairops.limits import MAX_CONTROLS, MAX_ESTIMATED_GROUPS, MAX_SCORE_BINS
from fairops.source_formats import SourceFormat
from fairops.values import Value

UnitInterval = Annotated[float, Field(ge=0, le=1)]
ColumnValue = str | bool | int | float
# Per protected column: the name of a merged value, and the values that it stands for.
Merges = dict[str, dict[str, list[ColumnValue]]]

# The record holds the protected columns beside these.
RESERVED_NAMES = {"id", "person", "score", "weight", "probability", "coin", "decision", "held", "version"}

DEFAULT_UNKNOWN = (
    "Decline to self-identify", "Declined to self-identify", "Decline to state", "Decline to answer",
    "Decline to self identify", "Declined to self identify", "Declined to state", "Declined to answer", "Declined",
    "Prefer not to say", "Prefer not to answer", "I do not wish to answer", "I don't wish to answer",
    "Not provided", "Not specified", "Not disclosed", "Undisclosed", "Unspecified", "Unknown", "NULL",
)  # fmt: skip
_NULL_MARKERS = (r"\N", r"\\N")  # of MySQL, Hive and Snowflake, which survive a conversion to Parquet


def _check_cron(schedule: str) -> str:
    """Return the schedule if it is a cron expression of five fields, and raise ValueError otherwise."""
    from croniter import croniter

    # Schedulers disagree on whether a sixth field comes first or last.
    if len(schedule.split()) > 5 or not croniter.is_valid(schedule):
        raise ValueError('must be a cron expression of five fields, with no seconds or year, such as "0 2 * * 1-5"')
    return schedule


def _check_column_values(given: object) -> object:
    """Return the setting if it is a value or a list of values, and raise ValueError otherwise.

    It is checked here, because pydantic would report on every type of the union.
    """
    values = given if isinstance(given, list | tuple) else [given]
    if given is not None and (not values or not all(isinstance(value, ColumnValue) for value in values)):
        raise ValueError('must be a value or a list of values, such as "paid" or ["paid", "prepaid"]')
    return given


@cache
def _read_countries_by_zone() -> dict[str, str]:
    """Return the ISO code of each time zone's country."""
    lines = files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {row[2]: row[0] for row in rows}


def as_list(values: ColumnValue | list[ColumnValue] | None) -> list[ColumnValue]:
    """Return a setting that may be absent, one value or a list of values, as a list."""
    if values is None:
        return []
    return values if isinstance(values, list) else [values]


Cron = Annotated[str, AfterValidator(_check_cron)]
ColumnValues = Annotated[ColumnValue | list[ColumnValue], BeforeValidator(_check_column_values)]


_KEYS_THAT_NEED_A_SOURCE = ("where", "format", "sheet", "columns", "driver", "catalog", "options", "missing_values")


class Source(Value):
    """Where a section's data is, and how to read it."""

    source: str | None = None
    table: str | None = None
    query: str | None = None
    where: str | None = Field(default=None, min_length=1)
    format: SourceFormat | None = None
    sheet: str | None = None
    columns: list[str] | None = Field(default=None, min_length=1)
    driver: str | None = None
    catalog: str | None = None
    options: dict[str, str] = Field(default_factory=dict, repr=False)
    missing_values: list[ColumnValue] = Field(default_factory=list)
    encoding: str | None = None
    backslashes: Literal["text", "escapes"] | None = None
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None

    @property
    def has_own_source(self) -> bool:
        """Whether this section names data of its own, rather than columns of the scores."""
        return bool(self.source or self.table or self.query)

    @model_validator(mode="after")
    def _check_source_keys(self) -> Self:
        """Check that table and query are not both set, and that a key on how to read a source has a source."""
        if self.table and self.query:
            raise ValueError("set table or query, not both")
        given = [key for key in _KEYS_THAT_NEED_A_SOURCE if getattr(self, key)]
        if given and not self.has_own_source:
            raise ValueError(f"{given[0]} needs a source, table or query in the same section; or put it under [scores]")
        return self


class Scores(Source):
    """Where the scores are, and which columns hold the score, the person and the protected groups."""

    source: str
    id: str | None = None
    person: str | None = None
    date: str | None = None
    score: str | None = None
    prediction: str | None = None
    groups: list[str] = Field(min_length=1)
    higher_is_better: bool = True
    weight: str | None = None
    weight_is: Literal["sampling", "count"] = "sampling"
    model: str | None = None
    reasons: list[str] = Field(default_factory=list)  # the columns of the upstream model's reason codes, in order
    decision: str | None = None
    accepted: ColumnValues | None = None
    declined: ColumnValues | None = None
    undecided: ColumnValues | None = None

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        """Check that the columns that are named fit together, and that the group columns can be recorded."""
        if self.score and self.prediction:
            raise ValueError("set score or prediction, not both")
        names = [name.casefold() for name in self.groups]
        if len(set(names)) < len(names):
            raise ValueError("groups names a column twice")
        reserved = RESERVED_NAMES | {"reasons"} if self.reasons else RESERVED_NAMES
        if taken := reserved.intersection(names):
            raise ValueError(f"a group column cannot be called {min(taken)!r}; rename it in the source")
        return self


class Batches(Source):
    """Where each night's rows to decide are, if not with the scores, and when they arrive."""

    date: str | bool | None = None
    ready: str | None = None
    schedule: Cron = "0 2 * * *"

    @model_validator(mode="after")
    def _check_date(self) -> Self:
        if self.date is True or (self.date is not None and not self.has_own_source):
            raise ValueError("date is a column's name or false, and needs a source, table or query in the same section")
        return self


class Groups(Source):
    """How protected values become groups, and where those values are, if not with the scores."""

    id: str | None = None
    missing: str | None = Field(default=None, min_length=1)
    unknown: list[ColumnValue] | None = None  # None: the default list
    merge: Merges = Field(default_factory=dict)
    pool_under: int = Field(default=0, ge=0)
    declared: dict[str, list[ColumnValue]] = Field(default_factory=dict)
    # Per protected column: each group, and the column with a person's probability of being in it.
    probabilities: dict[str, dict[str, str]] = Field(default_factory=dict)
    place: str | None = None  # the column with the geography that the probabilities were estimated from
    reported: dict[str, str] = Field(default_factory=dict)  # per protected column: the column of people's own answers

    @property
    def proxy_columns(self) -> list[str]:
        """The columns from which groups are estimated: probabilities, reported answers and the place."""
        probabilities = [name for columns in self.probabilities.values() for name in columns.values()]
        return [*probabilities, *self.reported.values(), *filter(None, [self.place])]

    @model_validator(mode="after")
    def _check_probabilities(self) -> Self:
        """Check that each estimated column has several groups, each with a column of its own."""
        for name, columns in self.probabilities.items():
            if len(columns) < 2:
                raise ValueError(
                    f"probabilities.{name} needs a column for every group, and they must add up to 1. "
                    "If the source has one for two groups, add the other with a query: 1 less the first"
                )
            for texts in (columns, columns.values()):
                if len({text.strip().casefold() for text in texts} - {""}) < len(columns):
                    raise ValueError(f"probabilities.{name} has a group or a column that is empty, or named twice")
        if len(self.probabilities) > 2 or math.prod(map(len, self.probabilities.values())) > MAX_ESTIMATED_GROUPS:
            raise ValueError(
                f"probabilities takes one or two protected columns, with up to {MAX_ESTIMATED_GROUPS} combinations of "
                "groups. Add up the rarest groups' columns with a query"
            )
        if self.place and not self.probabilities:
            raise ValueError("place is the geography behind groups.probabilities, so set those too")
        if others := set(self.reported) - set(self.probabilities):
            raise ValueError(f"reported names {min(others)!r}, which is not in groups.probabilities")
        return self


class Outcomes(Source):
    """Where the true outcomes are, which of them are favorable, and when they are final."""

    id: str | None = None
    date: str | None = None
    known_on: str | None = None
    label: str
    favorable: ColumnValues | None = None
    unfavorable: ColumnValues | None = None
    unknown: list[ColumnValue] = Field(default_factory=list)
    observed_for: Literal["everyone", "accepted"]
    matures_after_days: int = Field(default=0, ge=0, le=36_500)

    @model_validator(mode="after")
    def _check_maturity_is_set(self) -> Self:
        if self.has_own_source and "matures_after_days" not in self.model_fields_set:
            raise ValueError(
                "outcomes with a source of their own need matures_after_days: "
                "the number of days after which a person's outcome is final"
            )
        return self


class FitSettings(Value):
    """The fairness criterion, costs and limits under which a rule is fitted."""

    criterion: CriterionName = "equalized_odds"
    tolerance: UnitInterval = 0.0
    false_positive_cost: float = Field(default=1.0, gt=0)
    false_negative_cost: float = Field(default=1.0, gt=0)
    group_blind: bool = False
    randomize: bool = True
    max_selection_rate: UnitInterval | None = None
    min_selection_rate: UnitInterval | None = None
    min_impact_ratio: UnitInterval | None = None
    reference: dict[str, ColumnValue] | list[str] | str | None = None  # the group that impact ratios are taken against
    min_tpr: UnitInterval | None = None
    explore_share: float = Field(default=0.0, ge=0, lt=1)
    epsilon: float | None = Field(default=None, gt=0)
    score_bins: list[float] | None = Field(default=None, min_length=1, max_length=MAX_SCORE_BINS)

    @field_validator("reference", mode="before")
    @classmethod
    def _check_reference_form(cls, given: object) -> object:
        """Return a bare code, such as 1, as text, and refuse what cannot name a group in one plain sentence."""
        if isinstance(given, int | float):
            return str(given)
        if not (given is None or isinstance(given, str | list | tuple | Mapping)):
            raise ValueError('must name a group, as in { race = "White" }, "race=White" or "White"')
        return given

    @model_validator(mode="after")
    def _check_bins_rise(self) -> Self:
        if any(low >= high for low, high in pairwise(self.score_bins or [])):
            raise ValueError("score_bins must rise from each value to the next")
        return self

    @model_validator(mode="after")
    def _check_exploring_has_coins(self) -> Self:
        if self.explore_share and not self.randomize:
            raise ValueError(
                "explore_share accepts people by a coin, which randomize = false forbids. "
                "Set explore_share = 0, or randomize = true"
            )
        return self


class ApplySettings(Value):
    """What to do with a batch's rows that the rule cannot decide, and what to tell those whom it declines."""

    unknown_group: Literal["hold", "fail", "group_blind"] = "hold"
    max_held_share: UnitInterval = 0.05
    reason_texts: dict[str, str] = Field(default_factory=dict)  # the words for each code of scores.reasons


class MonitorSettings(Value):
    """What nightly monitoring compares with, how small a change it ignores, and where it sends alerts."""

    min_change: UnitInterval = 0.02
    notify: list[str] = Field(default_factory=list)
    reference_from: dt.date | None = None
    reference_to: dt.date | None = None
    holidays: str | Literal[False] | None = None  # None: those of the time zone's country

    @field_validator("holidays")
    @classmethod
    def _check_country(cls, name: str | Literal[False] | None) -> str | Literal[False] | None:
        """Check that a country's or region's holidays are known, and return its code in upper case."""
        if not name:
            return name
        from holidays import country_holidays

        code, _, subdivision = name.upper().partition("-")
        try:
            country_holidays(code, subdiv=subdivision or None)
        except NotImplementedError:
            raise ValueError('must be an ISO code of a country, such as "US", or of a part, such as "DE-BY"') from None
        return name.upper()


class AuditSettings(Value):
    """The columns of the scores by which an audit compares like with like, and its amounts and stages."""

    by: list[str] = Field(default_factory=list)
    controls: list[str] = Field(default_factory=list, max_length=MAX_CONTROLS)
    amounts: list[str] = Field(default_factory=list)
    stages: list[str] = Field(default_factory=list)
    categories: list[str] = Field(default_factory=list)  # controls whose numbers are codes
    tiers: dict[str, list[ColumnValue]] = Field(default_factory=dict)  # for amounts in words, lowest first

    @field_validator("by", "controls", "amounts", "stages")
    @classmethod
    def _check_distinct(cls, names: list[str]) -> list[str]:
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError("names a column twice")
        return names


class ReportSettings(Value):
    """How pages write what only the user can name."""

    cost_unit: str | None = Field(default=None, min_length=1, max_length=30)  # of the costs in [fit], such as "USD"


class LocalLaw144Settings(Value):
    """What the published summary of a bias audit must say, and the data cannot."""

    tool: str | None = None  # None: the project's name
    distribution_date: dt.date | None = None
    auditor: str | None = None
    data: str | None = None
    exclusion: str | None = None  # the auditor's reason for leaving small categories out of the ratios


class DeliverSettings(Value):
    """The tables in a warehouse that follow the store."""

    target: str = Field(min_length=1)
    decisions: str | None = None
    metrics: str | None = None
    feed: bool = True  # whether each date's decisions are also written to the store as one file
    options: dict[str, str] = Field(default_factory=dict, repr=False)  # of the storage of Delta tables

    @field_validator("decisions", "metrics")
    @classmethod
    def _check_table_name(cls, name: str | None) -> str | None:
        # PostgreSQL silently cuts a longer name short, and for Delta each part is a folder's name.
        if name is not None and not re.fullmatch(r"(\w[\w -]*\.)?\w[\w -]*", name):
            raise ValueError('must be a table, or a schema and a table, such as "risk.decisions", without quotes')
        if name and any(len(part.encode()) > 63 for part in name.split(".")):
            raise ValueError("must have at most 63 bytes in each part")
        return name

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if not (self.decisions or self.metrics):
            raise ValueError("set decisions, metrics or both to the name of a table")
        if (self.decisions or "").casefold() == (self.metrics or "").casefold():
            raise ValueError("decisions and metrics must be different tables")
        if not (self.feed or self.decisions):
            raise ValueError("with feed = false, set decisions, or no system would get the decisions")
        return self


class SparkSettings(Value):
    """The Spark cluster that runs the SQL in place of DuckDB."""

    master: str
    shared_folder: str | None = None  # for the driver's copies of sources. None: the store, if that is a folder.
    settings: dict[str, str] = Field(default_factory=dict)


class Config(Value):
    """The settings of one fairops project."""

    name: str = Field(min_length=1)
    store: str = Field(default="store", min_length=1)
    timezone: str = "UTC"
    memory_gb: float | None = Field(default=None, ge=0.25, le=1e6)
    scores: Scores
    batches: Batches = Field(default_factory=Batches)
    groups: Groups = Field(default_factory=Groups)
    outcomes: Outcomes | None = None
    fit: FitSettings = Field(default_factory=FitSettings)
    apply: ApplySettings = Field(default_factory=ApplySettings)
    monitor: MonitorSettings = Field(default_factory=MonitorSettings)
    audit: AuditSettings = Field(default_factory=AuditSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    local_law_144: LocalLaw144Settings = Field(default_factory=LocalLaw144Settings)
    deliver: DeliverSettings | None = None
    spark: SparkSettings | None = None
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError('must be an IANA time zone, such as "America/New_York"') from None
        return name

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        """Check that [groups] names only protected columns."""
        for key in ("merge", "declared", "probabilities"):
            if unknown := set(getattr(self.groups, key)) - set(self.scores.groups):
                raise ValueError(f"groups.{key} names {min(unknown)!r}, which is not in scores.groups")
        return self

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        """Check that no table is delivered among the store's own files."""
        if self.deliver and PurePosixPath(self.deliver.target).is_relative_to(self.store):
            raise ValueError("deliver.target is inside the store. Choose a place beside it")
        return self

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        """Check that there is something to fit or audit, and a column for the listed values of a decision."""
        scores, has_stages = self.scores, bool(self.audit.stages)
        if not (scores.score or scores.prediction or scores.decision or has_stages or self.audit.amounts):
            raise ValueError(
                "scores: set score to the score's column, prediction for a yes/no predictor, or decision. "
                "To audit only amounts or stages, list them in this file, as audit.amounts or audit.stages"
            )
        lists_values = any(values is not None for values in (scores.accepted, scores.declined, scores.undecided))
        if lists_values and not (scores.decision or scores.prediction or has_stages):
            raise ValueError(
                "scores: accepted, declined and undecided list the values of decision, so set that column too"
            )
        return self

    @property
    def folder(self) -> Path:
        """The folder from which relative paths start."""
        return self._folder

    @property
    def batch_source(self) -> Source:
        """The section that says where the nightly batches are."""
        return self.batches if self.batches.has_own_source else self.scores

    @property
    def batch_date(self) -> str | None:
        """The column that says which night a batch's row belongs to."""
        if self.batches.date is None:
            return self.scores.date
        return self.batches.date if isinstance(self.batches.date, str) else None  # false: the batches have no dates

    @property
    def no_group_answers(self) -> list[str]:
        """The protected values that count as missing."""
        listed = DEFAULT_UNKNOWN if self.groups.unknown is None else self.groups.unknown
        declared = {str(value).casefold() for values in self.groups.declared.values() for value in values}
        return [str(value) for value in (*listed, *_NULL_MARKERS) if str(value).casefold() not in declared]

    @property
    def batches_have_own_place(self) -> bool:
        """Whether each date has its own path or query."""
        return "{date}" in f"{self.batch_source.source} {self.batch_source.query}"

    @property
    def writes_feed(self) -> bool:
        """Whether new nights get a feed."""
        return self.deliver is None or self.deliver.feed

    @property
    def accepted_only(self) -> bool:
        """Whether only accepted people get an outcome."""
        return self.outcomes is not None and self.outcomes.observed_for == "accepted"

    @property
    def outcomes_take_time(self) -> bool:
        """Whether an outcome is only final some days after the decision."""
        return self.outcomes is not None and self.outcomes.matures_after_days > 0

    @property
    def holiday_country(self) -> str | None:
        """The country or region whose public holidays monitoring allows for, if there is one."""
        if self.monitor.holidays is not None:
            return self.monitor.holidays or None
        return _read_countries_by_zone().get(self.timezone)

    def today(self) -> dt.date:
        """Return the current date in the project's time zone."""
        return dt.datetime.now(ZoneInfo(self.timezone)).date()

    def find_last_mature_date(self, as_of: dt.date | None = None) -> dt.date:
        """Return the last date whose outcomes are final on `as_of`, which is today unless it is given.

        The rows of later dates lose their labels whole, even those that are known, because bad outcomes arrive first.
        """
        return (as_of or self.today()) - dt.timedelta(self.outcomes.matures_after_days if self.outcomes else 0)

    def require_outcomes(self) -> Outcomes:
        """Return the [outcomes] section, and refuse a configuration that has none."""
        if self.outcomes is None:
            raise Refused(
                "bad_config",
                "This needs outcomes, and the configuration has no [outcomes] section.",
                "Add one, with label and observed_for.",
            )
        return self.outcomes
