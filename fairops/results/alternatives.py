"""The result of `alternatives`. docs/alternatives.md describes each field.

A figure is None where it cannot be measured, or is withheld. A difference is a rule's figure less the rule in use's.
"""

from typing import Literal

from typing_extensions import TypedDict

from fairops.results.audit import Labels
from fairops.results.common import Ends, Finding, Group
from fairops.results.estimation import Estimation

MAX_LOSS_INCREASE = 0.05  # the default of the setting with that name

InUseKind = Literal["threshold", "column", "prediction", "version"]
Verdict = Literal["recommended", "none_found", "not_measurable"]
Condition = Literal["gain", "more_than_noise", "loss", "no_harm"]
# Why a candidate did not reach the test: a condition that it failed on the half used to choose, or one of these.
Obstacle = Literal[Condition, "other_rate", "nobody_behind", "too_few"]
FrontierMeasure = Literal["impact_ratio", "tpr_gap"]
# Each kind that is withheld implies the later ones.
WithheldKind = Literal["decisions", "outcomes", "intervals"]


class GroupUnderRule(TypedDict):
    """What one rule does to one group."""

    group: Group
    count: float
    compared: bool
    selected: float | None
    selection_rate: float | None
    reference: Group | None
    impact_ratio: float | None
    impact_ratio_difference: float | None
    impact_ratio_difference_interval: Ends | None
    tpr: float | None
    tpr_difference: float | None
    tpr_difference_interval: Ends | None
    withheld: WithheldKind | None


class RuleSummary(TypedDict):
    """What one rule does to everyone."""

    score: str | None
    threshold: float | None
    higher_is_better: bool | None
    selection_rate: float | None
    loss: float | None
    loss_difference: float | None
    loss_difference_interval: Ends | None
    lowest_group: Group | None
    lowest_impact_ratio: float | None
    lowest_impact_ratio_difference: float | None
    lowest_impact_ratio_difference_interval: Ends | None
    tpr_gap: float | None
    tpr_gap_difference: float | None
    tpr_gap_difference_interval: Ends | None
    withheld: WithheldKind | None


class Baseline(RuleSummary):
    """The rule in use."""

    kind: InUseKind
    description: str
    version: int | None
    groups: list[GroupUnderRule]


class Candidate(RuleSummary):
    """A candidate score, at the cut-off that comes nearest to the selection rate of the rule in use."""

    rate_matched: bool
    obstacles: list[Obstacle]  # empty unless no candidate at all was chosen for the test
    unscored: float
    groups: list[GroupUnderRule]


class FrontierRule(RuleSummary):
    """A cut-off that no other beats on both loss and one of the measures in `best_for`."""

    best_for: list[FrontierMeasure]


class HeldOutTest(TypedDict):
    """The one candidate that was chosen, measured on the people who were not used to choose it."""

    score: str
    threshold: float
    group: Group
    reference: Group
    people: float
    impact_ratio_difference: float | None
    impact_ratio_difference_interval: Ends | None
    loss_difference: float | None
    loss_difference_interval: Ends | None
    failed: list[Condition]


class TriedScore(TypedDict):
    """A candidate score, and every cut-off that was tried on it."""

    score: str
    higher_is_better: bool
    thresholds: list[float]


class SearchSubject(TypedDict):
    """The people on whom the rules were compared."""

    source: str
    first_date: str | None
    last_date: str | None
    as_of: str
    people: float
    left_out: float
    labels: Labels


class SearchSettings(TypedDict):
    """What a loss is, and how much more of it a recommendation may bring."""

    false_positive_cost: float
    false_negative_cost: float
    max_loss_increase: float
    reference: Group
    favorable_means: str | None  # in the user's own words, such as "repaid = yes"
    cost_unit: str | None


class Alternatives(TypedDict):
    """One edition of a search."""

    name: str
    subject: SearchSubject
    settings: SearchSettings
    estimation: Estimation | None
    confidence: float
    least_cell: int
    baseline: Baseline
    candidates: list[Candidate]
    frontier: list[FrontierRule]
    tried: list[TriedScore]
    held_out: HeldOutTest | None
    verdict: Verdict
    recommended: Candidate | None
    findings: list[Finding]
    notes: list[str]


class AlternativesResult(Alternatives):
    """A search in full, and where its files are."""

    folder: str
    report: str
    restricted_folder: str
