"""A predictor as SQL: the form that is exported, and that Spark runs. It takes the parameter `salt`."""

from collections.abc import Sequence

from fairops.core.predictor import DerivedPredictor, Rule
from fairops.rule.placement import Placement
from fairops.sqltext import identifier, literal, query


def build_decision_sql(rows: str, rules: Sequence[Rule], higher_is_better: bool) -> str:
    """Return a query that adds probability, coin and decision to `rows`.

    `rows` has the columns person, score and rule_number, which is an index into `rules`.
    """
    reaches = ">=" if higher_is_better else "<="
    cases = " ".join(f"WHEN {number} THEN {_build_probability_sql(rule, reaches)}" for number, rule in enumerate(rules))
    probability = f"CASE rule_number {cases} END" if rules else "CAST(NULL AS DOUBLE)"
    return query("decide/decide", rows=rows, probability=probability)


def build_record_sql(
    batch: str, has: Sequence[str], predictor: DerivedPredictor, placements: Sequence[Placement], version: int
) -> str:
    """Return a query for the record of a batch: each row with its group, probability, coin and decision.

    `batch` has id, score, `spelling` (an index into `placements`), and whichever of person, weight and reasons are
    in `has`.
    """
    # Many spellings share one rule object, which is written into the SQL only once.
    rules = list({id(placement.rule): placement.rule for placement in placements if placement.rule}.values())
    rule_numbers = {id(rule): number for number, rule in enumerate(rules)}
    placement_rows = []
    for spelling, placement in enumerate(placements):
        rule_number = f"CAST({literal(rule_numbers.get(id(placement.rule)))} AS INTEGER)"
        texts = [_build_text_literal(text) for text in (placement.held, *placement.values)]
        placement_rows.append(", ".join([literal(spelling), rule_number, *texts]))
    columns = predictor.grouping.columns
    reasons = ", reasons" if "reasons" in has else ""
    placed = query(
        "decide/placed_batch",
        batch=f"({batch})",
        person="person" if "person" in has else "id",
        weight="b.weight" if "weight" in has else "NULL",
        reasons=reasons,
        placements=", ".join(f"({row})" for row in placement_rows),
        groups=", ".join(f"g{index}" for index in range(len(columns))),
    )
    decisions = build_decision_sql(f"({placed})", rules, predictor.higher_is_better)
    return query(
        "decide/record",
        decided=f"({decisions})",
        groups=", ".join(f"g{index} AS {identifier(name)}" for index, name in enumerate(columns)),
        person="person" if "person" in has else "NULL",
        weight="weight",
        version=version,
        reasons=reasons,
    )


def _build_probability_sql(rule: Rule, reaches: str) -> str:
    """Return SQL for one rule's probability. `reaches` is the operator that compares a score with a threshold."""
    steps = " ".join(
        f"WHEN score {reaches} {literal(step.threshold)} THEN {literal(step.probability)}" for step in rule.steps
    )
    return f"CASE {steps} ELSE {literal(rule.otherwise)} END" if steps else literal(rule.otherwise)


def _build_text_literal(value: str | None) -> str:
    return f"CAST({literal(value)} AS VARCHAR)"
