"""Stating an audit's findings in plain words."""

from collections.abc import Iterator

from fairops.core.audit.impact import FOUR_FIFTHS
from fairops.limits import LEAST_CELL
from fairops.report import words
from fairops.report.analysis_findings import describe_disagreements, list_analysis_findings
from fairops.report.estimated_groups import list_estimation_findings, list_undecided_groups
from fairops.report.four_fifths import (
    compare_with_reference,
    count_groups_under,
    find_position,
    get_row,
    list_by_harm,
    list_compared_rows,
    rank_by_harm,
    rank_table_by_harm,
)
from fairops.report.override_findings import overrides_do_harm
from fairops.report.parts import make_finding
from fairops.report.terms import Terms
from fairops.results.audit import (
    Audit,
    AuditRate,
    AuditRow,
    AuditTable,
    DecisionRates,
    Promises,
    SubjectInfo,
    get_promised_rate,
    get_rate,
    list_departed_rates,
)
from fairops.results.common import Finding
from fairops.wording import RATE_NAMES, format_count, format_headcount, format_percent, format_points, list_briefly

_MATERIAL_GAP = 0.02  # with enough people every gap is significant, so a smaller one is stated but not marked
_PEOPLE_OF_RATE: dict[AuditRate, str] = {"tpr": "with", "fpr": "without"}
_WHY_LABELS_ARE_UNUSABLE = {
    "none": "There are no outcomes",
    "immature": "No outcome is final yet",
    "accepted_only": "Outcomes are seen for accepted people only",
    "selective": 'Who has an outcome depends on the score or the decision, although observed_for is "everyone"',
}
_LEVEL_ORDER = ("attention", "unmeasured", "info")


def list_audit_findings(audit: Audit, full: Audit | None = None) -> list[Finding]:
    """Return an audit's findings, with those that need attention first.

    Among those, the group that fares worst on the best evidence leads. `full` is the same audit with nothing withheld,
    if this one withholds something.
    """
    subject = audit["subject"]
    full = full or audit
    if subject["kind"] == "amounts":
        findings = [*list_analysis_findings(audit, full), *list_estimation_findings(audit)]
        findings += [each for table in audit["tables"] for each in _describe_unknowns(table, subject)]
        return _sort_by_level(findings)
    findings = [*describe_backward_score(subject), *describe_disagreements(audit)]
    pairs = zip(audit["tables"], full["tables"], strict=True)
    for table, full_table in sorted(pairs, key=lambda pair: rank_table_by_harm(pair[0])):
        doubts = [*_describe_withheld(table, full_table), *_describe_left_out(table)]
        impact = describe_impact(table)
        # Where hidden figures raise a doubt, what is shown must not pass for a clean result.
        if not (doubts and impact["level"] == "info"):
            findings.append(impact)
        findings += doubts
    findings += list_estimation_findings(audit)
    findings += list_analysis_findings(audit, full)
    findings += _describe_people(subject)
    if audit["promises"] and full["promises"]:
        findings += _describe_promises(audit["promises"], full["promises"])
    for table in audit["tables"]:
        if subject["labels"] == "usable":
            findings += _describe_error_gaps(table, Terms.of_audit(subject))
        findings += _describe_unknowns(table, subject)
        findings += describe_score(table)
    return _sort_by_level(findings)


def state_audit_answer(audit: Audit, full: Audit | None = None) -> Finding:
    """Return an audit's conclusion in a sentence or two. It needs attention if any of the audit's findings does.

    The audit must have its findings already. `full` is the same audit with nothing withheld.
    """
    full = full or audit
    answer = _state_verdict(audit, full)
    if "overrides" not in audit:
        return answer
    text = f"In the rule's own decisions, {answer['text'][0].lower()}{answer['text'][1:]}"
    if overrides_do_harm(audit, full):
        return make_finding("attention", f"Overrides by people set a group back. {text}")
    return make_finding(answer["level"], text)


def _state_verdict(audit: Audit, full: Audit) -> Finding:
    """Return how the groups stand against four fifths, and whether anything else needs attention."""
    pressing = [each for each in audit["findings"] if each["level"] == "attention"]
    others = f"{format_count(len(pressing), 'finding needs', 'findings need')} attention"
    if audit["subject"]["kind"] == "amounts":
        if pressing:
            return make_finding("attention", f"Amounts differ between groups: {others}.")
        if all(each["level"] == "unmeasured" for each in audit["findings"]):
            return make_finding("unmeasured", "No amount can be compared between groups.")
        return make_finding("info", "No group's amounts stand out from the reference group's.")
    rows = [row for row, _ in list_by_harm(audit["tables"])]
    under = count_groups_under(audit["tables"])
    pairs = list(zip(audit["tables"], full["tables"], strict=True))
    if any(each["level"] == "attention" for table, whole in pairs for each in _describe_withheld(table, whole)):
        if under:
            return make_finding("attention", f"{under} under four fifths, and so are some withheld ones.")
        return make_finding("attention", "A group whose figures are withheld is under four fifths.")
    if under:
        return make_finding("attention", f"{under} under four fifths.")
    if undecided := list_undecided_groups(audit):
        text = f"Whether a group is under four fifths cannot be measured for {list_briefly(undecided, 4)}"
        return (
            make_finding("attention", f"{text}. And {others}.") if pressing else make_finding("unmeasured", f"{text}.")
        )
    if not rows:
        return make_finding("attention" if pressing else "unmeasured", "The four-fifths rule cannot be tested.")
    is_partial = any(row["impact_ratio"] is None for table in audit["tables"] for row in table["rows"])
    text = f"No group {'that can be compared ' if is_partial else ''}is under four fifths"
    if borderline := sum(find_position(row) == "borderline" for row in rows):
        text += f", though {format_count(borderline, 'is', 'are')} borderline"
    return make_finding("attention", f"{text}. But {others}.") if pressing else make_finding("info", f"{text}.")


def _sort_by_level(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: _LEVEL_ORDER.index(each["level"]))


def _describe_withheld(table: AuditTable, full_table: AuditTable) -> Iterator[Finding]:
    """Yield findings on what withholding hides: large groups under four fifths, and the true reference group."""
    by = f"By {words.format_columns(table['by'])}"
    reference_is_withheld = any(
        row["group"] == full_table["reference"] and row["selected"] is None for row in table["rows"]
    )
    failing = []
    for row, full_row in zip(table["rows"], full_table["rows"], strict=True):
        fails = full_row["below_four_fifths"] and full_row["significant"] and _is_large(full_row)
        failure_is_hidden = row["selected"] is None or (reference_is_withheld and not row["below_four_fifths"])
        if fails and failure_is_hidden:
            failing.append(words.format_name(row["group"]))
    if failing:
        yield make_finding(
            "attention",
            f"{by}, the impact ratio is under four fifths, and the rate significantly lower, for "
            f"{list_briefly(failing)}. The figures that show it are withheld, to protect a smaller group.",
        )
    if reference_is_withheld and table["reference"]:
        yield make_finding(
            "unmeasured", f"{by}, the reference group is withheld, so the ratios here are against another."
        )


def _describe_left_out(table: AuditTable) -> Iterator[Finding]:
    """Yield a finding if the people who are left out could put a group's impact ratio under four fifths.

    It goes by the worst that their decisions could be, and so says nothing of what they are.
    """
    if table["reference"] is None:
        return
    reference = get_row(table, table["reference"])
    most_selected = (reference["selected"] or 0) + reference["left_out"]
    highest_reference_rate = most_selected / (reference["count"] + reference["left_out"])
    doubtful = []
    for row in list_compared_rows(table):
        if (row["left_out"] or reference["left_out"]) and not row["below_four_fifths"]:
            lowest_rate = (row["selected"] or 0) / (row["count"] + row["left_out"])
            if lowest_rate < FOUR_FIFTHS * highest_reference_rate:
                doubtful.append(words.format_name(row["group"]))
    if doubtful:
        yield make_finding(
            "attention",
            f"By {words.format_columns(table['by'])}, the people who are left out could put the impact ratio under "
            f"four fifths for {list_briefly(doubtful)}. The full edition says whether they do.",
        )


def _is_large(row: DecisionRates) -> bool:
    return row["count"] >= LEAST_CELL * (row["design_effect"] or 1.0)


def describe_backward_score(subject: SubjectInfo) -> Iterator[Finding]:
    """Yield a finding if better scores go with worse outcomes, which suggests a mistake in the configuration."""
    if subject["backward_auc"] is not None:
        yield make_finding(
            "attention",
            f"The score ranks backwards: within groups its AUC is {subject['backward_auc']:.3f}, so better scores go "
            "with worse outcomes. Check scores.higher_is_better and outcomes.favorable before relying on anything "
            "here that uses the score or the outcome.",
        )


def _describe_people(subject: SubjectInfo) -> Iterator[Finding]:
    """Yield findings on who is audited: how many, what their outcomes can show, and who is left out or held."""
    if subject["labels"] != "usable":
        bounded = subject["labels"] in ("accepted_only", "selective")
        bounds = " The tables give the bounds that hold whatever the missing outcomes are." if bounded else ""
        why = _WHY_LABELS_ARE_UNUSABLE[subject["labels"]]
        yield make_finding("unmeasured", f"{why}, so TPR, FPR, AUC and calibration cannot be measured.{bounds}")
    covered = f"The audit covers {format_headcount(subject['people'])}"
    if subject["rows_per_person"] > 1:
        covered += f", counting each person once for each of their rows ({subject['rows_per_person']:.3g} on average)"
    if subject["labelled"] is not None and subject["labels"] != "none":
        covered += f", and {words.format_people(subject['labelled'])} have a final outcome"
    if subject["immature"]:
        recent = words.format_people(subject["immature"])
        covered += f". Too recent for a final outcome, and counted towards selection only: {recent}"
    yield make_finding("info", f"{covered}.")
    if subject["left_out"]:
        yield make_finding(
            "unmeasured",
            f"{words.format_people(subject['left_out'])} more are left out of every figure, so that no difference "
            f"between the tables gives them away: under {LEAST_CELL} people share their groups, or share them and "
            "have no outcome.",
        )
    if subject["held"]:
        reasons = (
            f"{words.format_people(count)} for {reason.replace('_', ' ')}" for reason, count in subject["held"].items()
        )
        yield make_finding(
            "unmeasured", f"Held people have no decision, and count towards no rate: {list_briefly(reasons)}."
        )


def describe_impact(table: AuditTable) -> Finding:
    """Return the finding on a table's impact ratios of selection, which names the group that fares worst."""
    by = f"By {words.format_columns(table['by'])}"
    rows = list_compared_rows(table)
    if not rows:
        return make_finding("unmeasured", f"{by}, there is no impact ratio: {_explain_missing_ratio(table)}.")
    worst = min(rows, key=rank_by_harm)
    comparison = compare_with_reference(worst, table)
    among = " among the groups that are shown" if any(row["selected"] is None for row in table["rows"]) else ""
    under = [row for row in rows if row["below_four_fifths"]]
    if table["estimated"]:
        by += " (estimated)"
        among = among.replace("are shown", "have figures")
        if not under and any(row["below_four_fifths"] is None and not row["excluded"] for row in table["rows"]):
            return make_finding("unmeasured", f"{by}, the four-fifths rule is not settled. {comparison}.")
    if not under:
        return make_finding("info", f"{by}, no impact ratio of selection is under four fifths{among}. {comparison}.")
    significantly_under = sum(bool(row["significantly_below_four_fifths"]) for row in under)
    # The page lists these with the groups that are under on good evidence, so the two counts must add up to its own.
    lower = sum(find_position(row) == "under" for row in under) - significantly_under
    others = ""
    if lower and len(under) > 1:
        others = f" For {lower:,}{' more' if significantly_under else ''}, only the lower rate is significant."
    if worst["significantly_below_four_fifths"]:
        evidence = "The whole interval is under four fifths"
    elif worst["significant"] and table["estimated"]:
        evidence = "Its rate is significantly lower, though among so many comparisons the ratio could be four fifths"
    elif worst["significant"]:
        evidence = "Its rate is significantly lower, though the ratio could be four fifths or more"
    else:
        evidence = "Sampling noise could explain that"
    return make_finding(
        "attention",
        f"{by}, {comparison} ({words.format_ratio_interval(worst['impact_ratio_interval'])}), and a shortfall of "
        f"{format_headcount(worst['shortfall'] or 0)}. {evidence}. {len(under):,} of {len(rows) + 1:,} groups "
        f"{'is' if len(under) == 1 else 'are'} under four fifths{among} ({significantly_under:,} significantly)."
        f"{others}",
    )


def _explain_missing_ratio(table: AuditTable) -> str:
    """Return the reason why a table has no impact ratio, as the end of a sentence."""
    rows = [row for row in table["rows"] if row["count"] and not row["excluded"]]
    if len(rows) < 2:
        return "fewer than two groups can be compared"
    if table["estimated"] and not any("decisions" in row["withheld"] for row in rows):
        return "the estimated groups' rates cannot be measured"
    if sum(row["selected"] is not None for row in rows) < 2:
        return "the groups' figures are withheld"
    if not any(row["selected"] for row in rows):
        return "the rate to compare with is zero"
    return "no group that could serve as the reference has enough people and a rate above zero"


def describe_score(table: AuditTable) -> Iterator[Finding]:
    """Yield a finding if the score itself fails equalized odds, or a scoring rate is under four fifths."""
    clauses = []
    distances = table["score_distances"].values()
    least_distance = max((each["interval"][0] for each in distances if each["value"] and each["interval"]), default=0)
    if least_distance:
        clauses.append(
            "the score itself does not satisfy equalized odds: one cut-off for everyone can leave a gap "
            f"of at least {format_points(least_distance)}"
        )
    under = sum(bool(row["scoring_below_four_fifths"]) for row in table["rows"])
    if under:
        clauses.append(
            f"in the share who score better than the median, which is about the score and not the decisions, {under:,} "
            f"of {len(table['rows']):,} groups {'has' if under == 1 else 'have'} a ratio under 0.8"
        )
    if clauses:
        yield make_finding("info", f"By {words.format_columns(table['by'])}, {'; '.join(clauses)}.")


def _describe_error_gaps(table: AuditTable, terms: Terms) -> Iterator[Finding]:
    """Yield a finding on the TPR gap and one on the FPR gap. The labels must be usable."""
    by = f"By {words.format_columns(table['by'])}"
    for rate, who in _PEOPLE_OF_RATE.items():
        gap = table["gaps"][rate]
        rate_name = RATE_NAMES[rate]
        if gap["value"] is None or gap["interval"] is None:
            is_withheld = any({"decisions", "outcomes"}.intersection(row["withheld"]) for row in table["rows"])
            shown = " that can be shown" if is_withheld else ""
            yield make_finding(
                "unmeasured", f"{by}, there is no {rate_name} gap: under two groups have a {rate_name}{shown}."
            )
            continue
        low, high = get_row(table, gap["lowest"]), get_row(table, gap["highest"])
        if low is high:
            extremes = f"every group had {format_percent(low[rate])} accepted"
        else:
            extremes = f"{_describe_accepted_share(low, rate)} and {_describe_accepted_share(high, rate)}"
        is_significant = gap["interval"][0] > 0
        text = (
            f"{by}, among people {who} {terms.favorable_outcome}, {extremes}. The {rate_name} gap is "
            f"{format_points(gap['value'])} ({words.format_interval(gap['interval'])})"
        )
        text += "." if is_significant else ", which sampling noise could explain."
        unmeasured = sum(row[rate] is None for row in table["rows"])
        if unmeasured:
            text += f" That leaves out {unmeasured:,} of the groups."
        yield make_finding("attention" if is_significant and gap["value"] > _MATERIAL_GAP else "info", text)


def _describe_accepted_share(row: AuditRow, rate: AuditRate) -> str:
    figures = get_rate(row, rate)
    fraction = f"{words.format_people(figures.part)} of {words.format_people(figures.whole)}"
    counted = "" if "not_measured" in row else f" ({fraction})"  # an estimated group has no head count
    return f"{words.format_name(row['group'])} had {format_percent(figures.value)} accepted{counted}"


def _describe_unknowns(table: AuditTable, subject: SubjectInfo) -> Iterator[Finding]:
    """Yield a finding on the people whose group is unknown, for a table of a single protected column."""
    if table["unknown"] and len(table["by"]) == 1:
        everyone = subject["people"] + subject["left_out"]
        column = words.capitalize(words.format_columns(table["by"]))
        yield make_finding(
            "unmeasured",
            f"{column} is unknown for {format_headcount(table['unknown'])} "
            f"({format_percent(table['unknown'] / everyone)}), who {'is' if table['unknown'] == 1 else 'are'} in no "
            "row of its tables.",
        )


def _describe_promises(promises: Promises, full_promises: Promises) -> Iterator[Finding]:
    """Yield findings on whether each of the latest six versions kept to the rates that it had when it was fitted."""
    full_rows = {period["version"]: period["rows"] for period in full_promises["by_version"]}
    for period in promises["by_version"][-6:]:
        shown = [row["group"] for row in period["rows"]]
        hidden = [row for row in full_rows[period["version"]] if row["group"] not in shown]
        failing = [row for row in hidden if _is_large(row) and list_departed_rates(row)]
        if failing:
            names = list_briefly(words.format_name(row["group"]) for row in failing)
            yield make_finding(
                "attention",
                f"Under version {period['version']}, a rate is further from the fitted one than sampling noise "
                f"explains for {names}. The figures are withheld, to protect a few people.",
            )
        if not period["rows"]:
            message = "nobody's group is known or can be shown, so no rate can be set beside the fitted one"
            yield make_finding("unmeasured", f"Under version {period['version']}, {message}.")
            continue
        departures = [
            f"the {RATE_NAMES[rate]} of {words.format_name(row['group'])} is {format_percent(row[rate])} "
            f"({format_percent(get_promised_rate(row, rate))} when fitted)"
            for row in period["rows"]
            for rate in list_departed_rates(row)
        ]
        if departures:
            summary = list_briefly(departures, 3)
        else:
            summary = "no measured rate is further from the fitted one than sampling noise explains"
        if hidden:
            summary = f"among the groups that are shown, {summary}"
        yield make_finding(
            "attention" if departures else "info",
            f"Under version {period['version']}, {summary}. "
            f"The coin decided for {format_percent(period['randomized_share'])} of {'them' if hidden else 'people'}.",
        )
