"""The result of `override`, and what `explain` and `audit` say of the decisions that people made."""

from typing import Literal, get_args

from typing_extensions import TypedDict

from fairops.results.common import Ends, Group
from fairops.results.delivery import EndsWithDelivery

# What a person's decision is to the rule's: its opposite, the decision of a row that the rule held, or the same.
Direction = Literal["to_accepted", "to_declined", "held_accepted", "held_declined", "upheld"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)


class OverriddenRow(TypedDict):
    """One row that `override` was given. `decision` is what the feed now has, and `before` what it had."""

    id: str
    date: str
    status: Literal["recorded", "replaced", "undone", "unchanged"]
    decision: bool | None
    before: bool | None
    rule_decision: bool | None


class OverrideResult(EndsWithDelivery):
    """The result of `override`. `changed` is how many decisions in the feed are now different."""

    overrides: list[OverriddenRow]
    changed: int
    dry_run: bool


class OverrideInfo(TypedDict):
    """One override, with the revision and the rule's decision that it was made on. A null `decision` is an undoing."""

    decision: bool | None
    by: str
    reason: str
    notice: str | None
    at: str
    revision: int
    rule_decision_then: bool | None


class StandingOverride(OverrideInfo):
    """The override that decides a row, with what the rule says of that row now."""

    rule_decision: bool | None
    rule_held: str | None


class Notice(TypedDict):
    """What the person who was decided may be told. It has no group, score or threshold."""

    id: str
    date: str
    decision: bool | None
    reasons: list[str]
    decided_by: Literal["rule", "lottery", "person"] | None
    text: str


class OverrideRates(TypedDict):
    """A group's rates under one set of decisions."""

    count: float
    selected: float | None
    selection_rate: float | None
    selection_rate_interval: Ends | None
    impact_ratio: float | None
    below_four_fifths: bool | None
    significant: bool | None
    tpr: float | None
    fpr: float | None


class OverrideGroup(TypedDict):
    """One group's overrides by direction, and its rates `before` and `after` them. None is a withheld figure."""

    group: Group
    people: dict[Direction, float | None]
    before: OverrideRates
    after: OverrideRates | None


class OverrideTable(TypedDict):
    """The overrides of the groups of some protected columns, and the references of the two sets of impact ratios."""

    by: list[str]
    reference_before: Group | None
    reference_after: Group | None
    rows: list[OverrideGroup]
