"""An audit's findings in plain words."""

import math
from collections.abc import Iterator

from fairops.core.audit.impact import FOUR_FIFTHS
from fairops.limits import LEAST_CELL
from fairops.report import words
from fairops.report.parts import finding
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
from fairops.wording import RATE_NAMES, format_percent, format_points, list_briefly

_MATERIAL = 0.02  # with enough people every gap is significant, so a smaller one is stated but not marked
_WHO: dict[AuditRate, str] = {"tpr": "with the favorable outcome", "fpr": "with the unfavorable outcome"}
_NO_LABELS = {
    "none": "There are no outcomes",
    "immature": "No outcome is final yet",
    "accepted_only": "Outcomes are seen for accepted people only",
    "selective": 'Who has an outcome depends on the score or the decision, although observed_for is "everyone"',
}
_ORDER = ("attention", "unmeasured", "info")


def audit_findings(audit: Audit, full: Audit | None = None) -> list[Finding]:
    """What needs a look comes first, and of that, the group that fares worst on the best evidence.

    `full` is the same audit with nothing withheld, if this one withholds something.
    """
    subject = audit["subject"]
    found = list(_on_a_backward_score(subject))
    pairs = zip(audit["tables"], (full or audit)["tables"], strict=True)
    for table, in_full in sorted(pairs, key=lambda pair: min(map(_harm, _compared(pair[0])), default=(4, 0.0))):
        doubts = [*_on_what_is_withheld(table, in_full), *_on_who_is_left_out(table)]
        # What is shown must not pass for a clean result.
        found += [each for each in _on_impact(table) if not (doubts and each["level"] == "info")] + doubts
    found += [*_on_the_people(subject), *_on_promises(audit["promises"], (full or audit)["promises"])]
    for table in audit["tables"]:
        found += [*_on_errors(table, subject["labels"] == "usable"), *_on_unknowns(table, subject)]
        found += _on_the_score(table)
    return sorted(found, key=lambda each: _ORDER.index(each["level"]))


def _on_what_is_withheld(table: AuditTable, in_full: AuditTable) -> Iterator[Finding]:
    by = f"By {words.columns(table['by'])}"
    moved = any(row["group"] == in_full["reference"] and row["selected"] is None for row in table["rows"])
    failing = [
        words.name(row["group"])
        for row, whole in zip(table["rows"], in_full["rows"], strict=True)
        if whole["below_four_fifths"] and whole["significant"] and _is_large(whole)
        if row["selected"] is None or (moved and not row["below_four_fifths"])
    ]
    if failing:
        yield finding(
            "attention",
            f"{by}, the impact ratio is under four fifths, and the rate significantly lower, for "
            f"{list_briefly(failing)}. The figures that show it are withheld, to protect a smaller group.",
        )
    if moved and table["reference"]:
        yield finding("unmeasured", f"{by}, the reference group is withheld, so the ratios here are against another.")


def _on_who_is_left_out(table: AuditTable) -> Iterator[Finding]:
    """It goes by the worst that their decisions could be, and so says nothing of what they are."""
    base = next((row for row in table["rows"] if row["group"] == table["reference"]), None)
    highest = ((base["selected"] or 0) + base["left_out"]) / (base["count"] + base["left_out"]) if base else 0
    doubtful = [
        words.name(row["group"])
        for row in _compared(table)
        if (row["left_out"] or (base and base["left_out"])) and not row["below_four_fifths"]
        if (row["selected"] or 0) / (row["count"] + row["left_out"]) < FOUR_FIFTHS * highest
    ]
    if doubtful:
        yield finding(
            "attention",
            f"By {words.columns(table['by'])}, the people who are left out could put the impact ratio under four "
            f"fifths for {list_briefly(doubtful)}. The full edition says whether they do.",
        )


def _is_large(row: DecisionRates) -> bool:
    return row["count"] >= LEAST_CELL * (row["design_effect"] or 1.0)


def _on_a_backward_score(subject: SubjectInfo) -> Iterator[Finding]:
    if subject["backward_auc"] is not None:
        yield finding(
            "attention",
            f"The score ranks backwards: within groups its AUC is {subject['backward_auc']:.3f}, so better scores go "
            "with worse outcomes. Check scores.higher_is_better and outcomes.favorable before relying on anything "
            "here that uses the score or the outcome.",
        )


def _on_the_people(subject: SubjectInfo) -> Iterator[Finding]:
    if subject["labels"] != "usable":
        bounded = subject["labels"] in ("accepted_only", "selective")
        bounds = " The tables give the bounds that hold whatever the missing outcomes are." if bounded else ""
        yield finding(
            "unmeasured",
            f"{_NO_LABELS[subject['labels']]}, so TPR, FPR, AUC and calibration cannot be measured.{bounds}",
        )
    covered = f"The audit covers {words.people(subject['people'])} people"
    if subject["rows_per_person"] > 1:
        covered += f", counting each person once for each of their rows ({subject['rows_per_person']:.3g} on average)"
    if subject["labelled"] is not None:
        covered += f", and {words.people(subject['labelled'])} have a final outcome"
    if subject["immature"]:
        recent = words.people(subject["immature"])
        covered += f". {recent} are too recent for a final outcome, and count towards selection only"
    yield finding("info", f"{covered}.")
    if subject["left_out"]:
        yield finding(
            "unmeasured",
            f"{words.people(subject['left_out'])} more, in combinations of under {LEAST_CELL} people, are left out of "
            "every figure, so that no difference between the tables gives them away.",
        )
    if subject["held"]:
        reasons = (f"{words.people(n)} for {reason.replace('_', ' ')}" for reason, n in subject["held"].items())
        yield finding(
            "unmeasured", f"Held people have no decision, and count towards no rate: {list_briefly(reasons)}."
        )


def _compared(table: AuditTable) -> list[AuditRow]:
    return [row for row in table["rows"] if row["impact_ratio"] is not None and row["group"] != table["reference"]]


def _harm(row: AuditRow) -> tuple[int, float]:
    """Sorts first the groups under four fifths whose rate is shown to be lower, by their ratio.

    Those under four fifths on weak evidence follow, by the highest ratio that their evidence allows.
    """
    ratio, interval = row["impact_ratio"] or 0.0, row["impact_ratio_interval"]
    if not row["below_four_fifths"]:
        return 2, ratio
    if row["significant"] or row["significantly_below_four_fifths"]:
        return 0, ratio
    highest_ratio = interval[1] if interval else None
    return 1, highest_ratio or math.inf


def _on_impact(table: AuditTable) -> Iterator[Finding]:
    by, rows = f"By {words.columns(table['by'])}", _compared(table)
    if not rows:
        yield finding("unmeasured", f"{by}, there is no impact ratio: {_why_no_ratio(table)}.")
        return
    base, worst = next(row for row in table["rows"] if row["group"] == table["reference"]), min(rows, key=_harm)
    among = " among the groups that are shown" if any(row["selected"] is None for row in table["rows"]) else ""
    if not (under := [row for row in rows if row["below_four_fifths"]]):
        yield finding(
            "info", f"{by}, no impact ratio of selection is under four fifths{among}. {_against(worst, base)}."
        )
        return
    shown = sum(bool(row["significantly_below_four_fifths"]) for row in under)
    if worst["significantly_below_four_fifths"]:
        evidence = "The whole interval is under four fifths"
    elif worst["significant"]:
        evidence = "Its rate is significantly lower, though the ratio could be four fifths or more"
    else:
        evidence = "Chance could explain that"
    yield finding(
        "attention",
        f"{by}, {_against(worst, base)} ({words.span(worst['impact_ratio_interval'], 1, '.2f')}), and a shortfall of "
        f"{worst['shortfall']:,}. {evidence}. {len(under):,} of {len(rows) + 1:,} groups "
        f"{'is' if len(under) == 1 else 'are'} under four fifths{among} ({shown:,} significantly).",
    )


def _why_no_ratio(table: AuditTable) -> str:
    rows = [row for row in table["rows"] if row["count"] and not row["excluded"]]
    if len(rows) < 2:
        return "fewer than two groups can be compared"
    if sum(row["selected"] is not None for row in rows) < 2:
        return "the groups' figures are withheld"
    if not any(row["selected"] for row in rows):
        return "the rate to compare with is zero"
    return "no group that could serve as the reference has enough people and a rate above zero"


def _against(row: AuditRow, base: AuditRow) -> str:
    return (
        f"{words.name(row['group'])} is selected at {format_percent(row['selection_rate'])} against "
        f"{format_percent(base['selection_rate'])} for {words.name(base['group'])}: "
        f"an impact ratio of {words.ratio(row['impact_ratio'])}"
    )


def _on_the_score(table: AuditTable) -> Iterator[Finding]:
    said = []
    distances = table["score_distances"].values()
    if distance := max((each["interval"][0] for each in distances if each["value"] and each["interval"]), default=0):
        said.append(
            "the score itself does not satisfy equalized odds: one threshold for everyone can leave a gap "
            f"of at least {format_points(distance)}"
        )
    if under := sum(bool(row["scoring_below_four_fifths"]) for row in table["rows"]):
        said.append(f"the scoring rate is under four fifths for {under:,} of {len(table['rows']):,} groups")
    if said:
        yield finding("info", f"By {words.columns(table['by'])}, {'; '.join(said)}.")


def _on_errors(table: AuditTable, usable: bool) -> Iterator[Finding]:
    by = f"By {words.columns(table['by'])}"
    for rate, who in _WHO.items() if usable else ():
        gap, word = table["gaps"][rate], RATE_NAMES[rate]
        if gap["value"] is None or gap["interval"] is None:
            is_withheld = any({"decisions", "outcomes"}.intersection(row["withheld"]) for row in table["rows"])
            shown = " that can be shown" if is_withheld else ""
            yield finding("unmeasured", f"{by}, there is no {word} gap: under two groups have a {word}{shown}.")
            continue
        low = next(row for row in table["rows"] if row["group"] == gap["lowest"])
        high = next(row for row in table["rows"] if row["group"] == gap["highest"])
        if low is high:
            ends = f"every group had {format_percent(low[rate])} accepted"
        else:
            ends = f"{_accepted(low, rate)} and {_accepted(high, rate)}"
        is_significant = gap["interval"][0] > 0
        text = (
            f"{by}, among people {who}, {ends}. The {word} gap is "
            f"{format_points(gap['value'])} ({words.span(gap['interval'])})"
        )
        text += "." if is_significant else ", which chance could explain."
        if lacking := sum(row[rate] is None for row in table["rows"]):
            text += f" That leaves out {lacking:,} of the groups."
        yield finding("attention" if is_significant and gap["value"] > _MATERIAL else "info", text)


def _accepted(row: AuditRow, rate: AuditRate) -> str:
    figures = get_rate(row, rate)
    fraction = f"{words.people(figures.part)} of {words.people(figures.whole)}"
    return f"{words.name(row['group'])} had {format_percent(figures.value)} accepted ({fraction})"


def _on_unknowns(table: AuditTable, subject: SubjectInfo) -> Iterator[Finding]:
    if table["unknown"] and len(table["by"]) == 1:
        everyone = subject["people"] + subject["left_out"]
        yield finding(
            "unmeasured",
            f"{words.capital(words.columns(table['by']))} is unknown for {words.people(table['unknown'])} people "
            f"({format_percent(table['unknown'] / everyone)}), who are in no row of its tables.",
        )


def _on_promises(promises: Promises | None, in_full: Promises | None) -> Iterator[Finding]:
    wholes = {whole["version"]: whole["rows"] for whole in in_full["by_version"]} if in_full else {}
    for period in promises["by_version"][-6:] if promises else []:
        shown = [row["group"] for row in period["rows"]]
        hidden = [row for row in wholes[period["version"]] if row["group"] not in shown]
        if failing := [row for row in hidden if _is_large(row) and list_departed_rates(row)]:
            names = list_briefly(words.name(row["group"]) for row in failing)
            yield finding(
                "attention",
                f"Under version {period['version']}, a rate is further from its promise than chance explains for "
                f"{names}. The figures are withheld, to protect a few people.",
            )
        departed = [
            f"the {RATE_NAMES[rate]} of {words.name(row['group'])} is {format_percent(row[rate])} "
            f"(promised: {format_percent(get_promised_rate(row, rate))})"
            for row in period["rows"]
            for rate in list_departed_rates(row)
        ]
        if not period["rows"]:
            message = "nobody's group is known or can be shown, so no rate can be set beside its promise"
            yield finding("unmeasured", f"Under version {period['version']}, {message}.")
            continue
        what = (
            list_briefly(departed, 3)
            if departed
            else "no measured rate is further from its promise than chance explains"
        )
        what = f"among the groups that are shown, {what}" if hidden else what
        yield finding(
            "attention" if departed else "info",
            f"Under version {period['version']}, {what}. "
            f"Chance decided for {format_percent(period['randomized_share'])} of {'them' if hidden else 'people'}.",
        )
