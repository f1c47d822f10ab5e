"""The results of the commands that fit, compare and promote versions."""

from typing import Literal, NotRequired, final

from typing_extensions import TypedDict

from fairops.criteria import CriterionName, Rate
from fairops.results.common import ByRate, Ends, Group, ObservedFor, SourceReadInfo

Trivial = Literal["accepts_everyone", "accepts_all_seen", "accepts_no_one", "ignores_score"]
_Value = str | bool | int | float
_Values = _Value | list[_Value] | None


class SettingsInfo(TypedDict):
    """The keys of [fit] that a fit used."""

    criterion: CriterionName
    tolerance: float
    false_positive_cost: float
    false_negative_cost: float
    group_blind: bool
    randomize: bool
    max_selection_rate: float | None
    min_selection_rate: float | None
    min_impact_ratio: float | None
    reference: Group | None
    min_tpr: float | None
    explore_share: float
    epsilon: float | None
    score_bins: list[float] | None


class MeaningInfo(TypedDict):
    """The settings that said what a score and a group are."""

    score: str | None
    prediction: str | None
    higher_is_better: bool
    groups: list[str]
    missing: str | None
    merge: dict[str, dict[str, list[_Value]]]
    unknown: list[_Value] | None
    accepted: _Values
    declined: _Values
    undecided: _Values


class DataInfo(TypedDict):
    """The rows that a fit counted, and those that it left out."""

    source: str
    label: str
    favorable: _Values
    observed_for: ObservedFor
    model: str | None
    model_column: str | None
    first_date: str | None
    last_date: str | None
    rows: int | None
    left_out: dict[str, int]
    clustering: list[float] | None
    weighted: bool
    binned: bool
    epsilon: float | None
    maturity_unknown: bool
    estimated: list[str]  # what is assumed, where groups are known only as probabilities
    read: list[SourceReadInfo]


class StepInfo(TypedDict):
    """The probability of acceptance for scores that reach a threshold."""

    threshold: float
    probability: float


class RuleInfo(TypedDict):
    """A rule. Its steps run from the best score down, and the first one that a score reaches applies."""

    steps: list[StepInfo]
    otherwise: float


class BandInfo(TypedDict):
    """Scores that share one probability. `threshold` is inside the band, `until` is not, and null is open."""

    threshold: float | None
    until: float | None
    probability: float


class GroupEvidenceInfo(TypedDict):
    """What a version does to one group of the people that it was fitted on."""

    group: Group
    people: float
    label_coverage: float
    spoken_for: float
    auc: float | None
    tpr: float | None
    fpr: float | None
    selection_rate: float | None
    intervals: dict[Rate, Ends]
    change_from_single_threshold: dict[Rate, float]
    randomized_share: float | None
    selection_rate_of_all: float | None


class VersionGroup(GroupEvidenceInfo, RuleInfo):
    """One group's rule, beside its rates."""

    bands: list[BandInfo]


class HeldOutInfo(TypedDict):
    """The loss and gaps of rules that were fitted on half the people and measured on the rest."""

    expected_loss: float
    gaps: ByRate


class LimitInfo(TypedDict):
    """The group with which parity costs the others most, and that loss per person."""

    group: Group
    cost: float


class VersionOrigin(TypedDict):
    """When a version was fitted, on what, and with which settings."""

    version: int
    name: str
    created_at: str
    code_version: str
    settings: SettingsInfo
    meaning: MeaningInfo
    data: DataInfo
    counts_digest: str
    notes: list[str]


class EvidenceInfo(TypedDict):
    """What a version does to all the people that it was fitted on, and its bounds for new people."""

    expected_loss: float
    single_threshold_loss: float
    selection_rate: float
    impact_ratio: float | None
    randomized_share: float
    gaps: ByRate
    gap_bounds: ByRate
    confidence: float
    held_out: HeldOutInfo | None
    trivial: Trivial | None
    limited_by: LimitInfo | None


class VersionInfo(VersionOrigin, EvidenceInfo):
    """A version with its rules and evidence, as `Predictor.describe` returns it."""

    groups: list[VersionGroup]
    single_threshold: RuleInfo
    pooled: list[Group]


class ShowResult(VersionInfo):
    """The result of `show`: a version, and where its file is."""

    path: str


class FitResult(ShowResult):
    """The result of `fit`. `new` is false if the same counts and settings were fitted before."""

    new: bool


class VersionSummary(TypedDict):
    """One line of `versions`."""

    version: int
    created_at: str
    settings: SettingsInfo
    data: DataInfo
    notes: list[str]
    expected_loss: float
    randomized_share: float
    gaps: ByRate
    trivial: Trivial | None


class PromotionInfo(TypedDict):
    """A promotion or a rollback, from the log. `version` is in force from `effective`, or if null, on all dates."""

    at: str
    kind: Literal["promote", "rollback"]
    version: int
    effective: str | None
    by: str
    reason: str | None
    allowed_trivial: NotRequired[bool]  # of a promotion


class RejectionInfo(TypedDict):
    """A version that was turned down, from the log."""

    at: str
    kind: Literal["reject"]
    version: int
    by: str
    reason: str


class VersionsResult(TypedDict):
    """The result of `versions`."""

    versions: list[VersionSummary]
    promotions: list[PromotionInfo]
    rejections: list[RejectionInfo]
    in_force: int | None


class PromoteResult(PromotionInfo):
    """The result of `promote`. `changed` is false if that promotion was standing already."""

    changed: bool
    notes: list[str]


class RollbackResult(PromotionInfo):
    """The result of `rollback`."""

    notes: list[str]


class RejectResult(RejectionInfo):
    """The result of `reject`. `changed` is false if that rejection was logged already."""

    changed: bool


class ExportResult(TypedDict):
    """The result of `export`."""

    version: int
    dialect: str
    sql: str
    notes: list[str]


class ReportResult(TypedDict):
    """The result of `report`. A report on monitoring has no `version`."""

    version: NotRequired[int]
    report: str
    index: str


class RuleSettings(TypedDict):
    """The settings in which the rules of a comparison differ."""

    criterion: CriterionName
    tolerance: float
    group_blind: bool


@final
class RefusedRule(RuleSettings):
    """Settings under which no rule can be fitted, with the reason. On the frontier it has no `name`."""

    name: NotRequired[str]
    expected_loss: None
    refused: str


class CoinCost(TypedDict):
    """The least loss per person with coins and without them. A loss is null if no such rule was found.

    `proved` is false if the search stopped at its limit, so that a better rule without coins may exist.
    """

    loss_with: float | None
    loss_without: float | None
    trivial_without: Trivial | None
    proved: bool


class RulePerformance(RuleSettings):
    """What the best rule under some settings does to everyone."""

    expected_loss: float
    share_of_max_profit: float | None
    selection_rate: float | None
    randomized_share: float
    gaps: ByRate
    impact_ratio: float | None
    coins: NotRequired[CoinCost]  # not in an audit, nor with explore_share


class ComparedGroup(RuleInfo):
    """One group's rates and rule under one criterion."""

    group: Group
    tpr: float | None
    fpr: float | None
    selection_rate: float | None


@final
class ComparedRule(RulePerformance):
    """The best rule under one criterion. The name `group_blind` stands for the best single threshold."""

    name: str
    groups: list[ComparedGroup]


@final
class FrontierPoint(RulePerformance):
    """The best rule at one tolerance."""


class Comparison(TypedDict):
    """Every criterion on the same people, and one criterion at a range of tolerances."""

    criteria: list[ComparedRule | RefusedRule]
    frontier: list[FrontierPoint | RefusedRule]
    settings: SettingsInfo


class CompareResult(Comparison):
    """The result of `compare`. It has `report` if a page was asked for."""

    data: DataInfo
    notes: list[str]
    report: NotRequired[str]


class GroupChange(TypedDict):
    """How many people of one group gain and lose acceptance. The figures are null if a version has no rule for it."""

    group: Group
    people: float
    gain: float | None
    lose: float | None
    before: ByRate | None
    after: ByRate | None


class DiffResult(TypedDict):
    """The result of `diff`. `settings` has the old and the new value of each setting that differs."""

    before: int
    after: int
    settings: dict[str, list[object]]
    gain: float
    lose: float
    groups: list[GroupChange]
    notes: list[str]
