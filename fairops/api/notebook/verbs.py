"""`fairops.audit`, `compare` and `alternatives`: the commands of those names, on a table in memory."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from fairops.api.notebook.keywords import ColumnName, ColumnNames, Keywords, build_config
from fairops.api.notebook.reports import AlternativesReport, AuditReport, ComparisonReport
from fairops.api.tables import as_polars, detect_kind, find_categories
from fairops.config.settings import ColumnValue, Config, Merges
from fairops.criteria import CriterionName
from fairops.errors import Refused
from fairops.jobs.alternatives.request import SearchRequest
from fairops.jobs.in_memory import audit_table, compare_table, search_table
from fairops.results.alternatives import MAX_LOSS_INCREASE
from fairops.results.common import Finding
from fairops.warehouse.sources.request import Window

Frame = TypeVar("Frame")
Item = TypeVar("Item")
Values = ColumnValue | Sequence[ColumnValue]
Probabilities = Mapping[ColumnName, Mapping[str, ColumnName]]
Reference = Mapping[ColumnName, ColumnValue] | Sequence[str] | ColumnValue


def audit(
    frame: Frame,
    *,
    groups: ColumnNames,
    decision: ColumnName = None,
    label: ColumnName = None,
    score: ColumnName = None,
    threshold: float | Sequence[float] | None = None,
    prediction: ColumnName = None,
    reference: Reference | None = None,
    exclude_small: bool = False,
    by: ColumnNames = None,
    controls: ColumnNames = None,
    amounts: ColumnNames = None,
    stages: ColumnNames = None,
    categories: ColumnNames = None,
    tiers: Mapping[ColumnName, Sequence[ColumnValue]] | None = None,
    weight: ColumnName = None,
    weight_is: Literal["sampling", "count"] = "sampling",
    person: ColumnName = None,
    date: ColumnName = None,
    date_format: str | None = None,
    higher_is_better: bool = True,
    accepted: Values | None = None,
    declined: Values | None = None,
    undecided: Values | None = None,
    favorable: Values | None = None,
    unfavorable: Values | None = None,
    pending: Values | None = None,
    observed_for: Literal["everyone", "accepted"] = "everyone",
    missing_values: Values | None = None,
    missing: str | None = None,
    unknown: Values | None = None,
    merge: Merges | None = None,
    probabilities: Probabilities | None = None,
    place: ColumnName = None,
    reported: Mapping[ColumnName, ColumnName] | None = None,
) -> AuditReport[Frame]:
    """Return the audit of a polars, pandas or Arrow table's decisions, by the protected columns in `groups`.

    It audits the column `decision`, or the cut-off `threshold` on the column `score`. `label` is the column of true
    outcomes, if there is one. `by`, `controls`, `amounts` and `stages` compare like with like. docs/notebook.md lists
    every keyword. Nothing is stored, and no figure is withheld, however small its group.
    """
    keywords = Keywords(frame)
    with keywords.rewording_errors():
        thresholds = _read_numbers("threshold", threshold)
        columns = {"by": by, "controls": controls, "amounts": amounts, "stages": stages, "categories": categories}
        analyses = {keyword: keywords.name_columns(keyword, names) for keyword, names in columns.items()}
        if decision is None and prediction is None and not (thresholds or analyses["stages"] or analyses["amounts"]):
            raise Refused(
                "nothing_to_audit",
                "There are no decisions to audit.",
                "Pass decision= with the column of decisions, or score= with the cut-off in threshold=.",
            )
        if thresholds and score is None and prediction is None:
            raise Refused("bad_arguments", "threshold= needs a score.", "Pass score= with the column of scores.")
        # A categorical column says itself that its numbers are codes, and an ordered one, which tier is the lowest.
        analyses["categories"] += find_categories(frame, analyses["controls"], ordered=False)
        own_tiers = {
            name: [each if isinstance(each, ColumnValue) else str(each) for each in values]
            for name, values in find_categories(frame, analyses["amounts"], ordered=True).items()
            if not all(isinstance(each, int | float) for each in values)
        }
        protected = keywords.name_columns("groups", groups)
        config = build_config(
            {
                **_name_each(keywords, score=score, prediction=prediction, decision=decision),
                **_name_each(keywords, weight=weight, person=person, date=date),
                "groups": protected,
                "weight_is": weight_is,
                "date_format": date_format,
                "higher_is_better": higher_is_better,
                "accepted": accepted,
                "declined": declined,
                "undecided": undecided,
                "missing_values": _as_several(missing_values),
            },
            groups={
                "missing": missing,
                "unknown": _as_several(unknown),
                "merge": merge,
                **_describe_proxy(keywords, probabilities, place, reported),
            },
            outcomes=_describe_outcomes(keywords, label, favorable, unfavorable, pending, observed_for),
            audit={**analyses, "tiers": {**own_tiers, **_require_mapping("tiers", tiers)}},
        )
        table = _read_columns(frame, keywords, config)
        if not thresholds and accepted is None:
            _refuse_scores_as_decisions(table, config.scores.decision)
        table = table.with_columns(map(_as_dates_if_midnights, table.select(pl.selectors.datetime(time_zone=None))))
        result, counts, overall = audit_table(config, table, thresholds, _read_reference(reference), exclude_small)
    result["notes"] = list(map(keywords.reword, result["notes"]))
    result["findings"] = _reword_findings(keywords, result["findings"])
    [result["answer"]] = _reword_findings(keywords, [result["answer"]])
    return AuditReport(detect_kind(frame), protected, result, counts, overall)


def compare(
    frame: Frame,
    *,
    label: ColumnName,
    groups: ColumnNames,
    score: ColumnName = None,
    prediction: ColumnName = None,
    weight: ColumnName = None,
    weight_is: Literal["sampling", "count"] = "sampling",
    person: ColumnName = None,
    model: ColumnName = None,
    higher_is_better: bool = True,
    favorable: Values | None = None,
    unfavorable: Values | None = None,
    pending: Values | None = None,
    accepted: Values | None = None,
    declined: Values | None = None,
    observed_for: Literal["everyone", "accepted"] = "everyone",
    missing_values: Values | None = None,
    missing: str | None = None,
    unknown: Values | None = None,
    merge: Merges | None = None,
    pool_under: int = 0,
    declared: Mapping[ColumnName, Sequence[ColumnValue]] | None = None,
    probabilities: Probabilities | None = None,
    place: ColumnName = None,
    reported: Mapping[ColumnName, ColumnName] | None = None,
    criterion: CriterionName | None = None,
    tolerance: float | None = None,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
    cost_unit: str | None = None,
    group_blind: bool | None = None,
    randomize: bool | None = None,
    max_selection_rate: float | None = None,
    min_selection_rate: float | None = None,
    min_impact_ratio: float | None = None,
    reference: Reference | None = None,
    min_tpr: float | None = None,
    explore_share: float | None = None,
    epsilon: float | None = None,
    score_bins: Sequence[float] | None = None,
) -> ComparisonReport[Frame]:
    """Return the best rule under each fairness criterion on a polars, pandas or Arrow table, and what each costs.

    It takes the keywords of `fairops.fit`, which then fits the rule that you choose. Nothing is stored.
    """
    keywords = Keywords(frame)
    with keywords.rewording_errors():
        if score is None and prediction is None:
            remedy = "Pass score= with the column of scores, or prediction= with a column of yes and no."
            raise Refused("bad_arguments", "A comparison needs a score.", remedy)
        if label is None:
            raise Refused("bad_arguments", "A comparison needs outcomes.", "Pass label= with the column of outcomes.")
        config = build_config(
            {
                **_name_each(keywords, score=score, prediction=prediction, weight=weight, person=person, model=model),
                "groups": keywords.name_columns("groups", groups),
                "weight_is": weight_is,
                "higher_is_better": higher_is_better,
                "accepted": accepted,
                "declined": declined,
                "missing_values": _as_several(missing_values),
            },
            groups={
                "missing": missing,
                "unknown": _as_several(unknown),
                "merge": merge,
                "pool_under": pool_under,
                "declared": declared,
                **_describe_proxy(keywords, probabilities, place, reported),
            },
            outcomes=_describe_outcomes(keywords, label, favorable, unfavorable, pending, observed_for),
            fit={
                "criterion": criterion,
                "tolerance": tolerance,
                "false_positive_cost": false_positive_cost,
                "false_negative_cost": false_negative_cost,
                "group_blind": group_blind,
                "randomize": randomize,
                "max_selection_rate": max_selection_rate,
                "min_selection_rate": min_selection_rate,
                "min_impact_ratio": min_impact_ratio,
                "reference": _read_reference(reference),
                "min_tpr": min_tpr,
                "explore_share": explore_share,
                "epsilon": epsilon,
                "score_bins": score_bins,
            },
            report={"cost_unit": cost_unit},
        )
        result, counts = compare_table(config, _read_columns(frame, keywords, config))
    result["notes"] = list(map(keywords.reword, result["notes"]))
    for rule in (*result["criteria"], *result["frontier"]):
        if "refused" in rule:
            rule["refused"] = keywords.reword(rule["refused"])
    return ComparisonReport(detect_kind(frame), config, result, counts)


def alternatives(
    frame: Frame,
    scores: ColumnNames,
    *,
    groups: ColumnNames,
    label: ColumnName = None,
    score: ColumnName = None,
    threshold: float | None = None,
    decision: ColumnName = None,
    prediction: ColumnName = None,
    reference: Reference | None = None,
    max_loss_increase: float = MAX_LOSS_INCREASE,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
    cost_unit: str | None = None,
    weight: ColumnName = None,
    weight_is: Literal["sampling", "count"] = "sampling",
    person: ColumnName = None,
    higher_is_better: bool = True,
    accepted: Values | None = None,
    declined: Values | None = None,
    undecided: Values | None = None,
    favorable: Values | None = None,
    unfavorable: Values | None = None,
    pending: Values | None = None,
    observed_for: Literal["everyone", "accepted"] = "everyone",
    missing_values: Values | None = None,
    missing: str | None = None,
    unknown: Values | None = None,
    merge: Merges | None = None,
    probabilities: Probabilities | None = None,
    place: ColumnName = None,
    reported: Mapping[ColumnName, ColumnName] | None = None,
) -> AlternativesReport[Frame]:
    """Return a search of the columns `scores` for a rule that is less discriminatory than the one in use.

    The rule in use is the cut-off `threshold` on the column `score`, or else the column `decision`. A recommendation
    needs `label`, and may bring `max_loss_increase` more loss, as a share of that rule's. Nothing is stored, so unlike
    the command's, this search is in no log.
    """
    keywords = Keywords(frame)
    with keywords.rewording_errors():
        thresholds = _read_numbers("threshold", threshold)
        if len(thresholds) > 1:
            raise Refused("bad_arguments", "threshold= lists several cut-offs.", "Give the one that is in use.")
        if prediction is None and (score if thresholds else decision) is None:
            raise Refused(
                "no_rule_in_use",
                "There is no rule in use to compare with.",
                "Pass score= with the cut-off in threshold=, or decision= with the column of decisions.",
            )
        request = SearchRequest(
            scores=keywords.name_columns("scores", scores),
            threshold=thresholds[0] if thresholds else None,
            reference=_read_reference(reference),
            window=Window(),
            as_of=None,
            max_loss_increase=_read_numbers("max_loss_increase", [max_loss_increase])[0],
            by=None,
        )
        config = build_config(
            {
                **_name_each(keywords, score=score, prediction=prediction, decision=decision),
                **_name_each(keywords, weight=weight, person=person),
                "groups": keywords.name_columns("groups", groups),
                "weight_is": weight_is,
                "higher_is_better": higher_is_better,
                "accepted": accepted,
                "declined": declined,
                "undecided": undecided,
                "missing_values": _as_several(missing_values),
            },
            groups={
                "missing": missing,
                "unknown": _as_several(unknown),
                "merge": merge,
                **_describe_proxy(keywords, probabilities, place, reported),
            },
            outcomes=_describe_outcomes(keywords, label, favorable, unfavorable, pending, observed_for),
            fit={"false_positive_cost": false_positive_cost, "false_negative_cost": false_negative_cost},
            report={"cost_unit": cost_unit},
        )
        result = search_table(config, _read_columns(frame, keywords, config), request)
    result["notes"] = list(map(keywords.reword, result["notes"]))
    result["findings"] = _reword_findings(keywords, result["findings"])
    return AlternativesReport(detect_kind(frame), config.scores.groups, result)


def _name_each(keywords: Keywords, **given: ColumnName) -> dict[str, str | None]:
    """Return the name of the column that each of these keywords names."""
    return {keyword: keywords.name_column(keyword, name) for keyword, name in given.items()}


def _read_columns(frame: object, keywords: Keywords, config: Config) -> pl.DataFrame:
    """Return the columns that the keywords name. A protected column that is known only as probabilities is not one."""
    return as_polars(frame, [name for name in keywords.named_columns if name not in config.groups.probabilities])


def _describe_proxy(
    keywords: Keywords,
    probabilities: Probabilities | None,
    place: ColumnName,
    reported: Mapping[ColumnName, ColumnName] | None,
) -> dict[str, object]:
    """Return the keys of [groups] for protected columns that are known only as probabilities."""
    return {
        "probabilities": {
            column: {group: keywords.name_column("probabilities", name) for group, name in by_group.items()}
            for column, by_group in _require_mapping("probabilities", probabilities, nested=True).items()
        },
        "place": keywords.name_column("place", place),
        "reported": {
            column: keywords.name_column("reported", name)
            for column, name in _require_mapping("reported", reported).items()
        },
    }


def _describe_outcomes(
    keywords: Keywords,
    label: ColumnName,
    favorable: Values | None,
    unfavorable: Values | None,
    pending: Values | None,
    observed_for: str,
) -> dict[str, object] | None:
    """Return the keys of [outcomes], or None if there is no label."""
    if label is None:
        if any(values is not None for values in (favorable, unfavorable, pending)):
            message = "favorable=, unfavorable= and pending= list the values of a label, and there is none."
            remedy = "Pass label= with the column of outcomes. The values of a decision go in accepted= and declined=."
            raise Refused("bad_arguments", message, remedy)
        return None
    return {
        "label": keywords.name_column("label", label),
        "favorable": favorable,
        "unfavorable": unfavorable,
        "unknown": _as_several(pending),
        "observed_for": observed_for,
    }


def _refuse_scores_as_decisions(table: pl.DataFrame, decision: str | None) -> None:
    """Refuse a column of decisions that holds fractions, as the output of `predict_proba` does."""
    if decision in table.columns and table[decision].dtype.is_float() and (table[decision].fill_nan(0) % 1 > 0).any():
        raise Refused(
            "bad_label",
            f"{decision} holds fractions, so it seems to be a score and not a decision.",
            "Pass it as score=, with the cut-off in threshold=.",
        )


def _as_dates_if_midnights(times: pl.Series) -> pl.Series:
    """Return a column of times as dates if none has a time of day. pandas stores dates so, and they can be segments."""
    return times.dt.date() if (times == times.dt.truncate("1d")).all() else times


def _as_several(values: Values | None) -> object:
    """Return a single value as a list of one, and anything else as it is."""
    return [values] if np.isscalar(values) else values


def _read_numbers(keyword: str, given: float | Sequence[float] | None) -> list[float]:
    """Return a keyword's number or numbers as a list, and refuse anything else."""
    try:
        return [] if given is None else [float(each) for each in np.atleast_1d(given)]
    except (TypeError, ValueError):
        raise Refused("bad_arguments", f"{keyword}= is not a number.", "Give one, such as 0.5.") from None


def _read_reference(given: Reference | None) -> dict[str, str] | list[str] | None:
    """Return the reference group as the texts that name it, since a group's code may be a number."""
    if isinstance(given, Mapping):
        return {str(column): str(value) for column, value in given.items()}
    return None if given is None else [str(each) for each in np.atleast_1d(np.array(given, dtype=object))]


def _require_mapping(
    keyword: str, given: Mapping[ColumnName, Item] | None, nested: bool = False
) -> Mapping[ColumnName, Item]:
    """Return a keyword's dictionary, which is empty if it was not given, and refuse anything else."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or (nested and not all(isinstance(each, Mapping) for each in given.values())):
        examples = {
            "probabilities": '{"race": {"White": "p_white", "Black": "p_black"}}',
            "reported": '{"race": "self_reported_race"}',
            "tiers": '{"grade": ["C", "B", "A"]}',
        }
        raise Refused("bad_arguments", f"{keyword}= has the wrong form.", f"Write it as in {examples[keyword]}.")
    return given


def _reword_findings(keywords: Keywords, findings: Sequence[Finding]) -> list[Finding]:
    return [{**finding, "text": keywords.reword(finding["text"])} for finding in findings]
