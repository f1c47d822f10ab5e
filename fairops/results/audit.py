"""The result of `audit`. docs/audit.md says how each figure is measured.

A figure is None where it cannot be measured, and in the edition that may be handed on, also where it is withheld.
"""

from dataclasses import dataclass
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fairops.criteria import CriterionName, Rate
from fairops.results.common import Ends, Finding, Group, Spelled
from fairops.results.estimation import Estimation, NotEstimated, OtherEstimate
from fairops.results.overrides import OverrideTable
from fairops.results.versions import Comparison, PromotionInfo

AuditRate = Literal["selection_rate", "tpr", "fpr", "precision"]
AUDIT_RATES: tuple[AuditRate, ...] = ("selection_rate", "tpr", "fpr", "precision")
GapName = Literal[AuditRate, "auc"]
Outcome = Literal["favorable", "unfavorable"]
SubjectKind = Literal["published", "shadow", "column", "threshold", "prediction", "stages", "amounts"]
FigureKind = Literal["decisions", "outcomes", "scoring rate"]  # to withhold decisions is to withhold everything
# Whether the outcomes speak for everyone, and if not, why.
Labels = Literal["usable", "none", "immature", "accepted_only", "selective"]
Test = Literal["fisher", "z"]
# Why a group has no adjusted odds ratio.
NotAdjusted = Literal["one_decision", "no_overlap", "separation", "too_many_groups", "withheld"]


class DecisionRates(TypedDict):
    """One group's people and rates. `_bounds` hold whatever the missing outcomes are, where a rate is unknown."""

    group: Group
    count: float
    selected: float | None
    held: float | None
    favorable: float | None
    unfavorable: float | None
    unlabelled: float | None
    immature: float | None
    selected_favorable: float | None
    selected_unfavorable: float | None
    selected_labelled: float | None
    design_effect: float | None
    label_coverage: float | None
    selection_rate: float | None
    selection_rate_interval: Ends | None
    tpr: float | None
    tpr_interval: Ends | None
    tpr_bounds: Ends | None
    fpr: float | None
    fpr_interval: Ends | None
    fpr_bounds: Ends | None
    precision: float | None
    precision_interval: Ends | None
    precision_bounds: Ends | None


class Calibration(TypedDict):
    """A group's favorable share, less that of everyone with like scores, and less what its scores predict."""

    calibration: float | None
    calibration_interval: Ends | None
    calibration_error: float | None
    calibration_error_interval: Ends | None


class ScoreMeasures(Calibration):
    """What the score itself does for one group, whatever was decided."""

    scored: float | None
    above_median: float | None
    scoring_rate: float | None
    scoring_rate_interval: Ends | None
    auc: float | None
    auc_interval: Ends | None


class GroupMeasures(DecisionRates, ScoreMeasures):
    """Everything that is measured on one group alone."""

    share: float
    small: bool
    excluded: bool
    withheld: list[FigureKind]
    left_out: float


class Impact(TypedDict):
    """A group's selection rate against the reference group's. The interval's high end is null if it has none."""

    impact_ratio: float | None
    impact_ratio_interval: list[float | None] | None
    below_four_fifths: bool | None
    significantly_below_four_fifths: bool | None
    p_value: float | None
    test: Test | None
    significant: bool | None
    shortfall: int | None
    shortfall_to_four_fifths: int | None


class ScoringImpact(TypedDict):
    """The same for the scoring rate, which is the share of a group that scores better than everyone's median."""

    scoring_impact_ratio: float | None
    scoring_impact_ratio_interval: list[float | None] | None
    scoring_below_four_fifths: bool | None
    scoring_significantly_below_four_fifths: bool | None
    scoring_p_value: float | None
    scoring_test: Test | None
    scoring_significant: bool | None
    scoring_shortfall: int | None
    scoring_shortfall_to_four_fifths: int | None


class Stratified(TypedDict):
    """A group against the reference group, within the `segments` that have both. `people` are the group's in those.

    `shortfall` is how many more of them would have been accepted had each segment treated both groups alike.
    """

    segments: int
    people: float
    odds_ratio: float | None
    odds_ratio_interval: Ends | None
    impact_ratio: float | None
    impact_ratio_interval: Ends | None
    p_value: float | None
    test: Literal["exact", "cochran_mantel_haenszel", "z"] | None
    significant: bool | None
    shortfall: float | None
    homogeneity_p_value: float | None


class Adjusted(TypedDict):
    """A group against the reference group, among people with the same controls. Without figures, it has a `reason`.

    `raw_gap` is the difference in selection rates, and equals `unexplained` plus the parts in `explained`. `proxy` says
    how well the controls tell the two groups apart, from 0 to 1.
    """

    odds_ratio: float | None
    odds_ratio_interval: Ends | None
    marginal_effect: float | None
    marginal_effect_interval: Ends | None
    p_value: float | None
    significant: bool | None
    raw_odds_ratio: float | None
    raw_gap: float | None
    explained: dict[str, float]
    unexplained: float | None
    proxy: float | None
    proxy_by_control: dict[str, float]
    reason: NotAdjusted | None


class AmountFigures(TypedDict):
    """A group's mean amount over the `people` who have one, and its differences from the reference group's."""

    people: float | None
    mean: float | None
    mean_interval: Ends | None
    difference: float | None
    difference_interval: Ends | None
    standardized_difference: float | None
    standardized_difference_interval: Ends | None
    p_value: float | None
    significant: bool | None
    adjusted_difference: float | None
    adjusted_difference_interval: Ends | None
    adjusted_p_value: float | None
    adjusted_significant: bool | None


class Amount(AmountFigures):
    """One amount over all of a group's people, and where outcomes allow it, among those of each outcome."""

    by_outcome: dict[Outcome, AmountFigures]


class RowFigures(GroupMeasures, Impact, ScoringImpact):
    """The figures that a row of any table has."""


class AuditRow(RowFigures):
    """One group's row in a table. The audit's own tables, and its months', have the further fields asked for.

    The reference group's `stratified` and `adjusted` are null.
    """

    stratified: NotRequired[Stratified | None]
    adjusted: NotRequired[Adjusted | None]
    amounts: NotRequired[dict[str, Amount]]
    # The rest are in an estimated table's rows.
    not_measured: NotRequired[dict[str, NotEstimated]]  # by field: why it is null
    impossible: NotRequired[Literal["under", "over"]]  # if the selection rate's estimate is under 0, or over 1
    weighted: NotRequired[OtherEstimate]  # with the probabilities as weights, which understates gaps
    odds_halved: NotRequired[OtherEstimate]  # were the odds of every group but the largest half as large
    odds_doubled: NotRequired[OtherEstimate]
    uncorrected: NotRequired[OtherEstimate]  # without the recalibration on people who reported their group


class Distance(TypedDict):
    """How far apart the highest and the lowest group are."""

    value: float | None
    interval: Ends | None
    lowest: Group | None
    highest: Group | None


class Gap(Distance):
    """The highest group's rate less the lowest's."""

    bounds: Ends | None


class ScoreBand(TypedDict):
    """One group's people and outcomes in a band of scores. `threshold` is inside the band, and `until` is not."""

    group: Group
    threshold: float | None
    until: float | None
    unfavorable: float
    favorable: float
    unlabelled: float
    immature: float
    outcome_rate: float | None
    outcome_rate_interval: Ends | None
    predicted_rate: float | None


class RocPoint(TypedDict):
    """An estimated group's TPR and FPR if everyone who reaches `threshold` were accepted."""

    group: Group
    threshold: float
    tpr: float
    tpr_interval: Ends
    fpr: float
    fpr_interval: Ends


class AuditTable(TypedDict):
    """Everyone, by the protected columns in `by`. `unknown` people lack one of those values, and are in no row."""

    by: list[str]
    unknown: float
    reference: Group | None
    scoring_reference: Group | None
    reference_named: bool
    rows: list[AuditRow]
    gaps: dict[GapName, Gap]
    score_distances: dict[Outcome, Distance]
    bands: list[ScoreBand]
    estimated: bool  # whether a column of `by` is known only as probabilities
    roc: NotRequired[list[RocPoint]]  # in an estimated table


class SegmentTables(TypedDict):
    """The tables of the people who share a value in each column of `by`."""

    segment: Spelled
    tables: list[AuditTable]


class StageTables(TypedDict):
    """The tables of one stage's decisions, among the people who passed the stage before."""

    stage: str
    tables: list[AuditTable]


class ThresholdTables(TypedDict):
    """The tables of one of several cut-offs."""

    threshold: float
    tables: list[AuditTable]


class MonthTables(TypedDict):
    """The tables of one month, such as "2025-03"."""

    month: str
    tables: list[AuditTable]
    stages: list[StageTables]


class ControlInfo(TypedDict):
    """How a control entered the regressions: as a straight line in a number, or with an effect for each category."""

    name: str
    kind: Literal["number", "categories"]
    categories: int | None


class PromiseRow(DecisionRates):
    """One group's rates beside those that its version promised. A rate departs if chance cannot explain the change."""

    expected_selection_rate: float | None
    by_chance: float
    randomized_share: float | None
    promised_tpr: float | None
    tpr_departs: bool | None
    promised_fpr: float | None
    fpr_departs: bool | None
    promised_selection_rate: float | None
    selection_rate_departs: bool | None


class PromisedGap(Gap):
    """A gap, beside the one that the version had on its own data and its bound for new people."""

    promised: float | None
    promised_bound: float | None


class PromiseFigures(TypedDict):
    """What some decisions of one version did, against what it promised."""

    count: float
    randomized_share: float | None
    promised_randomized_share: float
    gaps: dict[Rate, PromisedGap]
    rows: list[PromiseRow]


class PromisePeriod(PromiseFigures):
    """The decisions of one version, from `first_date` to `last_date`."""

    version: int
    criterion: CriterionName
    first_date: str
    last_date: str


class PromiseMonth(PromisePeriod):
    """The decisions of one version in one month, such as "2025-03"."""

    month: str


class Promises(TypedDict):
    """Promised against realized rates."""

    by_version: list[PromisePeriod]
    by_month: list[PromiseMonth]


class WhatIf(Comparison):
    """What each criterion would have done for the audited people of these groups."""

    groups: list[Group]
    notes: list[str]


class SubjectInfo(TypedDict):
    """Which decisions were audited, and how many people they concern."""

    kind: SubjectKind
    description: str
    accepted_means: str | None  # in the user's own words, such as "status = Hired", where a column holds the decisions
    favorable_means: str | None
    cost_unit: str | None
    threshold: float | None
    versions: list[int]
    first_date: str | None
    last_date: str | None
    as_of: str
    matured_by: str | None
    rows: int
    people: float
    left_out: float
    rows_per_person: float
    held: dict[str, float] | None
    labels: Labels
    labelled: float | None
    immature: float | None
    higher_is_better: bool
    median: float | None
    backward_auc: float | None  # only where the score ranks backwards


class Audit(TypedDict):
    """One edition of an audit, as its tables.json has it."""

    name: str
    subject: SubjectInfo
    confidence: float
    least_cell: int
    tables: list[AuditTable]
    by: list[str]  # the columns whose values make the segments
    segments: list[SegmentTables]
    stages: list[StageTables]
    thresholds: list[ThresholdTables]
    months: list[MonthTables]
    controls: list[ControlInfo]
    estimation: Estimation | None
    promises: Promises | None
    promotions: list[PromotionInfo]
    comparison: WhatIf | None
    shows_group_cutoffs: bool  # whether the page and the folder have those of `comparison`
    overrides: NotRequired[list[OverrideTable]]  # if a person decided any of the audited rows
    notes: list[str]
    findings: list[Finding]
    answer: Finding


class AuditFolders(TypedDict):
    """Where an audit was written. There is a `restricted_folder` if `folder` withholds anything."""

    folder: str
    report: str
    local_law_144_summary: str | None
    restricted_folder: str | None
    local_law_144_is_whole: bool  # whether the folder's two files for that law withhold nothing


class AuditResult(Audit, AuditFolders):
    """The result of `audit`, with nothing withheld."""


@dataclass(frozen=True)
class RateFigures:
    """The fields of a row that belong to one rate, which is `part` over `whole`. Withheld counts are zero."""

    value: float | None
    interval: Ends | None
    bounds: Ends | None
    part: float
    whole: float


def get_rate(row: DecisionRates, rate: AuditRate) -> RateFigures:
    """Return the fields of a row that belong to one rate."""
    match rate:
        case "selection_rate":
            interval, bounds = row["selection_rate_interval"], None
            part, whole = row["selected"], row["count"] if row["selected"] is not None else None
        case "tpr":
            interval, bounds = row["tpr_interval"], row["tpr_bounds"]
            part, whole = row["selected_favorable"], row["favorable"]
        case "fpr":
            interval, bounds = row["fpr_interval"], row["fpr_bounds"]
            part, whole = row["selected_unfavorable"], row["unfavorable"]
        case "precision":
            interval, bounds = row["precision_interval"], row["precision_bounds"]
            part, whole = row["selected_favorable"], row["selected_labelled"]
    return RateFigures(row[rate], interval, bounds, part or 0, whole or 0)


def get_promised_rate(row: PromiseRow, rate: Rate) -> float | None:
    """Return the rate that the row's version promised its group."""
    promised = {
        "tpr": row["promised_tpr"],
        "fpr": row["promised_fpr"],
        "selection_rate": row["promised_selection_rate"],
    }
    return promised[rate]


def list_departed_rates(row: PromiseRow) -> list[Rate]:
    """Return the rates that are further from their promise than chance explains."""
    departs: dict[Rate, bool | None] = {
        "tpr": row["tpr_departs"],
        "fpr": row["fpr_departs"],
        "selection_rate": row["selection_rate_departs"],
    }
    return [rate for rate, has_departed in departs.items() if has_departed]
