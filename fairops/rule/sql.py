"""A predictor as SQL: the form that is exported, and that Spark runs. It takes the parameter `salt`."""

from collections.abc import Sequence

from fairops.core.predictor import DerivedPredictor, Rule
from fairops.rule.placement import Placement
from fairops.sqltext import identifier, literal, query


def decided(rows: str, rules: Sequence[Rule], higher_is_better: bool) -> str:
    """`rows` has person, score and rule_number. The result adds probability, coin and decision."""
    reaches = ">=" if higher_is_better else "<="
    cases = " ".join(f"WHEN {number} THEN {_probability(rule, reaches)}" for number, rule in enumerate(rules))
    probability = f"CASE rule_number {cases} END" if rules else "CAST(NULL AS DOUBLE)"
    return query("decide/decide", rows=rows, probability=probability)


def record_sql(
    batch: str, has: Sequence[str], predictor: DerivedPredictor, placements: Sequence[Placement], version: int
) -> str:
    """The record of a batch with id, score, `spelling`, and whichever of person and weight it `has`."""
    rules = list({id(each.rule): each.rule for each in placements if each.rule}.values())
    numbers = {id(rule): number for number, rule in enumerate(rules)}
    values = [
        (
            literal(spelling),
            f"CAST({literal(numbers.get(id(each.rule)))} AS INTEGER)",
            *map(_text, (each.held, *each.values)),
        )
        for spelling, each in enumerate(placements)
    ]
    columns = predictor.grouping.columns
    placed = query(
        "decide/placed_batch",
        batch=f"({batch})",
        person="person" if "person" in has else "id",
        weight="b.weight" if "weight" in has else "NULL",
        placements=", ".join(f"({', '.join(row)})" for row in values),
        groups=", ".join(f"g{index}" for index in range(len(columns))),
    )
    return query(
        "decide/record",
        decided=f"({decided(f'({placed})', rules, predictor.higher_is_better)})",
        groups=", ".join(f"g{index} AS {identifier(name)}" for index, name in enumerate(columns)),
        person="person" if "person" in has else "NULL",
        weight="weight",
        version=version,
    )


def _probability(rule: Rule, reaches: str) -> str:
    steps = " ".join(f"WHEN score {reaches} {literal(s.threshold)} THEN {literal(s.probability)}" for s in rule.steps)
    return f"CASE {steps} ELSE {literal(rule.otherwise)} END" if steps else literal(rule.otherwise)


def _text(value: str | None) -> str:
    return f"CAST({literal(value)} AS VARCHAR)"
