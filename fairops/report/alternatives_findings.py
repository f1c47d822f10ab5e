"""States the result of a search for alternatives in plain words."""

from collections import defaultdict

from fairops.report import words
from fairops.report.parts import make_finding
from fairops.report.terms import choose_loss_pattern
from fairops.results.alternatives import Alternatives, Condition, HeldOutTest, Obstacle, RuleSummary
from fairops.results.common import Finding
from fairops.wording import format_count, format_difference, format_percent, list_briefly

_WHY_NO_LOSS = {
    "none": "There are no outcomes",
    "immature": "No outcome is final yet",
    "accepted_only": "Only accepted people have an outcome",
    "selective": "Having an outcome depends on the score or the decision",
}
_FAILURES: dict[Condition, str] = {
    "gain": "the rise in the impact ratio could be sampling noise",
    "more_than_noise": "adding noise to the rule in use might gain as much for the same loss",
    "loss": "its loss may be higher than is allowed",
    "no_harm": "another group would fall behind",
}
_OBSTACLES: dict[Obstacle, str] = {
    "other_rate": "no cut-off on it accepts about as many people as the rule in use",
    "too_few": "the groups that are behind have too few people to judge it on",
    "nobody_behind": "no group is clearly behind under the rule in use, so there is nothing to improve",
    "gain": "it does not raise the impact ratio of any group that is clearly behind",
    "more_than_noise": "adding noise to the rule in use would gain as much for the same loss",
    "loss": "it loses more than is allowed",
    "no_harm": "another group would fall behind",
}
_MOST_EXPLAINED = 5


def list_search_findings(result: Alternatives) -> list[Finding]:
    """Return the verdict, and then what the rule in use does and what was searched."""
    baseline = result["baseline"]
    in_use = f"The rule in use is {baseline['description']}."
    if baseline["selection_rate"] is not None:
        in_use += f" It accepts {format_percent(baseline['selection_rate'])} of the people."
    if baseline["lowest_group"]:
        ratio = words.format_ratio(baseline["lowest_impact_ratio"])
        in_use += f" Its lowest impact ratio is {ratio}, for {words.format_name(baseline['lowest_group'])}."
    cutoffs = sum(len(each["thresholds"]) for each in result["tried"])
    searched = (
        f"The search tried {format_count(cutoffs, 'cut-off')} on {format_count(len(result['tried']), 'score')}, "
        "each the same for everyone. It says nothing of scores that were not tried."
    )
    return [_state_verdict(result), make_finding("info", in_use), make_finding("info", searched)]


def describe_cutoff(rule: RuleSummary) -> str:
    """Return the scores that a rule accepts, such as "0.5 or more", or nothing if it is not a cut-off."""
    if rule["threshold"] is None:
        return ""
    return f"{rule['threshold']:.15g} or {'more' if rule['higher_is_better'] else 'less'}"


def _state_verdict(result: Alternatives) -> Finding:
    """Return the finding that says whether a candidate is recommended, and why."""
    test, recommended = result["held_out"], result["recommended"]
    if result["verdict"] == "not_measurable":
        labels = result["subject"]["labels"]
        if labels == "usable":
            cause = "That needs two groups that are large enough to compare, and people with each outcome."
        else:
            cause = (
                f"{_WHY_NO_LOSS[labels]}, so loss and TPR cannot be measured. Impact ratios alone would favor noise."
            )
        return make_finding("unmeasured", f"No candidate can be recommended or ruled out. {cause}")
    if test and recommended:
        return make_finding(
            "attention",
            f"A less discriminatory alternative was found: accept {test['score']} of {describe_cutoff(recommended)}. "
            f"At the selection rate in use it raises the impact ratio of {words.format_name(test['group'])} against "
            f"{words.format_name(test['reference'])}, for at most "
            f"{100 * result['settings']['max_loss_increase']:g}% more loss.{_describe_test(test, result['baseline'])}"
            f"{_describe_lowest(result['baseline'], recommended)}",
        )
    if test:
        return make_finding(
            "info",
            f"None found. {test['score']} looked best on half of the people, for {words.format_name(test['group'])}, "
            f"but did not hold on the others: {'; '.join(_FAILURES[each] for each in test['failed'])}."
            f"{_describe_test(test, result['baseline'])} This does not show that there is no alternative.",
        )
    return make_finding(
        "info",
        "None found. No candidate looked better on the half of the people that is used to choose one, so none was "
        f"tested. {_explain_obstacles(result)} This does not show that there is no alternative.",
    )


def _explain_obstacles(result: Alternatives) -> str:
    """Return why the candidates were not chosen, with those that share a reason named together."""
    names_by_reason: dict[str, list[str]] = defaultdict(list)
    for candidate in result["candidates"]:
        reason = ", and ".join(_OBSTACLES[each] for each in candidate["obstacles"])
        names_by_reason[reason].append(words.shorten(candidate["score"] or ""))
    return " ".join(
        f"For {list_briefly(names, _MOST_EXPLAINED)}: {reason}." for reason, names in names_by_reason.items() if reason
    )


def _describe_test(test: HeldOutTest, in_use: RuleSummary) -> str:
    """Return a sentence with the held-out figures, or nothing if they are withheld."""
    gain = format_difference(test["impact_ratio_difference"], test["impact_ratio_difference_interval"], ".3f", "")
    loss = format_difference(
        test["loss_difference"], test["loss_difference_interval"], choose_loss_pattern(in_use["loss"]), ""
    )
    if not (gain and loss):
        return ""
    return (
        " On the half of the people who were not used to choose it, "
        f"that ratio changes by {gain} and the loss by {loss}."
    )


def _describe_lowest(in_use: RuleSummary, own: RuleSummary) -> str:
    """Return a sentence on the group that is furthest behind. A ratio also rises when its reference group loses."""
    if not (in_use["lowest_group"] and own["lowest_group"]):
        return ""
    before, after = (
        f"{words.format_ratio(rule['lowest_impact_ratio'])} for {words.format_name(rule['lowest_group'] or {})}"
        for rule in (in_use, own)
    )
    return f" Over everyone, the lowest impact ratio goes from {before} to {after}."
