"""Builds the two editions of a search: one in full, and one that may stand outside restricted/."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from fairops.config.settings import Config
from fairops.core.alternatives.disclosure import DECISIONS, Publisher, Shown, find_left_out
from fairops.core.alternatives.figures import RuleFigures
from fairops.core.alternatives.frontier import Frontier
from fairops.core.alternatives.recommendation import Choice
from fairops.core.alternatives.rules import CountedRule
from fairops.core.audit.sample import as_headcount
from fairops.core.bounds import CONFIDENCE
from fairops.core.counts import Mask
from fairops.jobs.alternatives.counting import SearchCounts
from fairops.jobs.alternatives.in_use import RuleInUse
from fairops.jobs.alternatives.request import SearchRequest
from fairops.limits import LEAST_CELL
from fairops.report.alternatives_findings import list_search_findings
from fairops.report.terms import Terms
from fairops.results.alternatives import (
    Alternatives,
    Candidate,
    Condition,
    FrontierMeasure,
    FrontierRule,
    Obstacle,
    RuleSummary,
    TriedScore,
    Verdict,
)


@dataclass(frozen=True)
class Search:
    """A finished search, with what was asked for and what was found."""

    config: Config
    request: SearchRequest
    in_use: RuleInUse
    counts: SearchCounts
    frontier: Frontier
    choice: Choice | None
    failed: list[Condition]  # of the choice, on the held-out people
    verdict: Verdict
    notes: list[str]
    obstacles: dict[CountedRule, list[Obstacle]] = field(default_factory=dict)  # if no candidate was chosen


@dataclass(frozen=True)
class Edition:
    """A search's result, and the rules whose counts may go with it, starting with the rule in use."""

    result: Alternatives
    rules: dict[CountedRule, RuleFigures]


def build_full_edition(search: Search) -> Edition:
    """Return the edition that withholds nothing, with the counts of every rule that was tried."""
    counts, costs = search.counts, search.config.fit
    shown = Shown.in_full(counts.groups)
    rules = {counts.baseline: RuleFigures(counts.baseline, counts.groups, costs, shown, None)}
    for score in counts.scores:
        rules |= {rule: RuleFigures(rule, counts.groups, costs, shown, shown) for rule in score.rules}
    return Edition(_build_result(search, rules, search.notes), rules)


def build_public_edition(search: Search, full: Edition) -> Edition:
    """Return the edition without figures on very few people, or any from which those could be worked out.

    It has the counts of the rules that its result shows, and of no others.
    """
    counts, costs = search.counts, search.config.fit
    left_out = find_left_out(counts.baseline.as_probable())
    publisher = Publisher(counts.groups, counts.baseline.as_probable(), left_out)
    rules: dict[CountedRule, RuleFigures] = {}
    listed = [counts.baseline, *(score.matched for score in counts.scores)]
    for rule in _order_by_importance(search):
        kept = _leave_out(rule, left_out)
        shown_in_use = rules[counts.baseline].shown if rules else None
        figures = RuleFigures(kept, counts.groups, costs, publisher.choose_shown(kept.as_probable()), shown_in_use)
        if rule in listed or _find_drawable(figures.summarize(), search.frontier[rule]):
            rules[rule] = figures
            if max(figures.shown.levels) >= DECISIONS:
                publisher.publish(kept.as_probable(), figures.shown)
    result = _build_result(search, rules, search.notes)
    if result == full.result:
        return Edition(result, rules)
    note = (
        f"Figures on fewer than {LEAST_CELL} people are withheld from this edition, and so are those from which they "
        "could be worked out, such as a cut-off that differs from another on very few people of a group. "
        "The store's restricted/alternatives has the full edition."
    )
    return Edition({**result, "notes": [*search.notes, note]}, rules)


def list_tried(counts: SearchCounts) -> list[TriedScore]:
    """Return each candidate with every cut-off that was tried on it."""
    return [
        {
            "score": score.name,
            "higher_is_better": bool(score.matched.higher_is_better),
            "thresholds": sorted(rule.threshold for rule in score.rules if rule.threshold is not None),
        }
        for score in counts.scores
    ]


def _order_by_importance(search: Search) -> list[CountedRule]:
    """Return the rules that a result shows. Of two that are too alike, the later one is withheld."""
    chosen = [search.choice.rule] if search.choice else []
    matched = [score.matched for score in search.counts.scores]
    return list(dict.fromkeys([search.counts.baseline, *chosen, *matched, *search.frontier]))


def _leave_out(rule: CountedRule, by_cell_and_label: Mask) -> CountedRule:
    return replace(rule, sums=rule.sums * ~by_cell_and_label[:, None, :, None, None, None])


def _find_drawable(summary: RuleSummary, measures: list[FrontierMeasure]) -> list[FrontierMeasure]:
    """Return those of the measures for which the summary has a point to draw."""
    values = {"impact_ratio": summary["lowest_impact_ratio"], "tpr_gap": summary["tpr_gap"]}
    return [measure for measure in measures if summary["loss"] is not None and values[measure] is not None]


def _list_frontier(search: Search, rules: dict[CountedRule, RuleFigures]) -> Iterator[FrontierRule]:
    for rule, measures in search.frontier.items():
        if rule in rules:
            summary = rules[rule].summarize()
            if drawable := _find_drawable(summary, measures):
                yield {**summary, "best_for": drawable}


def _build_result(search: Search, rules: dict[CountedRule, RuleFigures], notes: list[str]) -> Alternatives:
    """Return the result of one edition. `rules` has the figures that it may show."""
    config, counts, choice = search.config, search.counts, search.choice
    baseline = rules[counts.baseline]
    candidates: dict[CountedRule, Candidate] = {
        score.matched: {
            **rules[score.matched].summarize(),
            "rate_matched": score.matched.matches_rate,
            "obstacles": search.obstacles.get(score.matched, []),
            "unscored": as_headcount(score.unscored.sum()),
            "groups": rules[score.matched].list_groups(),
        }
        for score in counts.scores
    }
    frame = counts.measured.cells.frame
    first, last = frame["first_day"].min(), frame["last_day"].max()
    result: Alternatives = {
        "name": config.name,
        "subject": {
            "source": counts.subject.rows.name,
            "first_date": str(first) if first else None,
            "last_date": str(last) if last else None,
            "as_of": str(search.request.as_of or config.today()),
            "people": as_headcount(baseline.rule.people.sum()),
            "left_out": as_headcount((counts.baseline.people - baseline.rule.people).sum()),
            "labels": counts.labels,
        },
        "settings": {
            "false_positive_cost": config.fit.false_positive_cost,
            "false_negative_cost": config.fit.false_negative_cost,
            "max_loss_increase": search.request.max_loss_increase,
            "reference": counts.reference,
            "favorable_means": Terms.of_config(config).favorable,
            "cost_unit": config.report.cost_unit,
        },
        "estimation": counts.learned.describe() if counts.learned else None,
        "confidence": CONFIDENCE,
        "least_cell": LEAST_CELL,
        "baseline": {
            "kind": search.in_use.kind,
            "description": search.in_use.description,
            "version": search.in_use.version.version if search.in_use.version else None,
            **baseline.summarize(),
            "groups": baseline.list_groups(),
        },
        "candidates": list(candidates.values()),
        "frontier": list(_list_frontier(search, rules)),
        "tried": list_tried(counts),
        "held_out": rules[choice.rule].describe_test(choice, search.failed) if choice else None,
        "verdict": search.verdict,
        "recommended": candidates[choice.rule] if choice and search.verdict == "recommended" else None,
        "findings": [],
        "notes": notes,
    }
    result["findings"] = list_search_findings(result)
    return result
