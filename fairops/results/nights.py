"""The results of the commands that decide nights, explain them, and take them back."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fairops.criteria import CriterionName
from fairops.results.common import Group, ObservedFor, Problem, SourceReadInfo, Spelled
from fairops.results.delivery import EndsWithDelivery
from fairops.results.overrides import Notice, OverrideInfo, StandingOverride
from fairops.results.versions import BandInfo, PromotionInfo

BatchStatus = Literal["published", "unchanged", "extended", "revised"]


class ShadowCounts(TypedDict):
    """How a shadow's decisions differ from the live ones. To gain is to be accepted by the shadow only."""

    compared: int
    same: int
    gain: int
    lose: int
    held_by_either: int


class ShadowGroup(ShadowCounts):
    """The same for one group."""

    group: Spelled


class AgainstLive(ShadowCounts):
    """A shadow night against the live night of its date."""

    live_version: int
    groups: list[ShadowGroup]


class BatchRecord(TypedDict):
    """One date's batch. `decisions` is where its feed is, and `record` where its full record is."""

    date: str
    revision: int
    version: int
    shadow: bool
    rows: int
    changes: dict[str, int]
    read: list[SourceReadInfo]
    accepted: int | None
    randomized: int | None
    held: int
    held_by_reason: dict[str, int]
    decisions: str | None
    record: str
    changed_ids: str | None
    observed_for: ObservedFor
    overridden: NotRequired[int]  # rows that people decided, if any ever did; the other figures are the rule's
    against_live: NotRequired[AgainstLive | None]  # of a shadow


class BatchInfo(BatchRecord):
    """One date's batch, and what `apply` did to it."""

    status: BatchStatus


class LateRows(TypedDict):
    """Rows that reached the source after their date was published, and have no decision yet."""

    date: str
    rows: int


class ApplyResult(EndsWithDelivery):
    """The result of `apply`."""

    batches: list[BatchInfo]
    late_rows: list[LateRows]
    notes: list[str]


class SingleThresholdDecision(TypedDict):
    """What the best single threshold would have decided."""

    threshold: float | None
    decision: bool | None


class RevisionOrigin(TypedDict):
    """When a revision of a night was published, and for a correction, by whom and why."""

    at: str
    revision: int
    version: int
    by: str | None
    reason: str | None


class RevisionInfo(RevisionOrigin):
    """What one revision of a night says of one person."""

    decision: bool | None
    present: bool


class ExplainResult(TypedDict):
    """The result of `explain`. A person who is held has a null `decision`, and the reason in `held`.

    Where a person decided, `decision` is theirs, and `override` has the rule's. `overrides` is the row's whole history.
    """

    id: str
    person: str
    date: str
    revision: int
    version: int
    criterion: CriterionName
    higher_is_better: bool
    promotion: PromotionInfo | None
    group: Spelled
    rule: Literal["group", "group_blind"]
    rule_group: Group | None
    band: BandInfo | None
    decided_by_chance: bool
    single_threshold: SingleThresholdDecision
    revisions: list[RevisionInfo]
    observed_for: ObservedFor
    score: float | None
    probability: float | None
    coin: float | None
    decision: bool | None
    held: str | None
    withdrawn: bool
    reasons: list[str]  # the upstream model's codes, as they were recorded
    override: StandingOverride | None
    overrides: list[OverrideInfo]
    notice: Notice


class DamagedFile(Problem):
    """A file of the store that is not as the log says."""

    file: str


class VerifyResult(TypedDict):
    """The result of `verify`, with how many log entries, files and decisions it checked."""

    ok: bool
    entries: int
    files: int
    decisions: int
    problems: list[DamagedFile]
    error: NotRequired[Problem]  # on the command line, the first problem


class WithdrawResult(EndsWithDelivery):
    """The result of `withdraw`."""

    date: str
    revision: int
    rows: int
    plan: str
    dry_run: bool
    changed: bool
    notes: list[str]


class PurgeResult(EndsWithDelivery):
    """The result of `purge`. `files` is how many were deleted."""

    before: str
    batches: int
    rows: int
    first_date: str | None
    last_date: str | None
    smoothed_versions: list[int]
    dry_run: bool
    plan: str
    files: int
    notes: list[str]


class EraseResult(EndsWithDelivery):
    """The result of `erase`."""

    rows: int
    batches: int
    smoothed_versions: list[int]
    dry_run: bool
    notes: list[str]
    plan: str
