"""What Airflow shows as Markdown: the approval form, and the notes on runs."""

import re
from collections.abc import Sequence

from fairops.core.drift.incidents import Incident, sort_by_gravity
from fairops.report import words
from fairops.report.terms import Terms, describe_constraints, name_score
from fairops.report.version_findings import (
    Standing,
    compute_impact_ratios,
    describe_bounds,
    describe_change,
    describe_criterion,
    describe_loss,
    describe_standing,
    list_warnings,
    split_bands,
)
from fairops.results.common import Finding
from fairops.results.versions import DiffResult, VersionGroup, VersionInfo
from fairops.wording import format_count, format_percent, format_ratio, make_printable

NOTE_HEADING = "**fairops:"  # how a note of ours starts
_LONGEST_NOTE = 1000  # as Airflow's database has it
_MOST_GROUPS = 6
_MOST_NOTES = 8
_MARKUP = re.compile(r"([\\`*_\[\]<>#|~$&])")


def escape(text: str) -> str:
    """Return text on one line, which Markdown shows as it is."""
    return _MARKUP.sub(r"\\\1", " ".join(make_printable(text).split()))


def write_approval_form(
    version: VersionInfo,
    standing: Standing,
    change: DiffResult | None,
    cost_unit: str | None,
    url: str | None,
    is_restricted: bool,
) -> str:
    """Return all that should stop an approval, then what the version does. `url` is that of its full report.

    A restricted version has a group of very few people, so the form then has its settings and no figures.
    """
    terms = Terms.of_fit(version["data"], cost_unit)
    number = version["version"]
    warnings = list_warnings(version, standing, with_figures=not is_restricted)
    facts = {"Criterion": describe_criterion(version, terms), "Constraints": describe_constraints(version["settings"])}
    if is_restricted:
        warnings.insert(0, "It has a group of very few people, so its figures and its report are not shown in Airflow.")
    else:
        accepts = f"It accepts {format_percent(version['selection_rate'])} of people."
        if version["randomized_share"]:
            accepts += f" A lottery, the coin, decides for {format_percent(version['randomized_share'])}."
        facts["Effect"] = f"{accepts} {describe_change(change) if change else ''}"
        facts["Loss"] = describe_loss(version, terms)
        facts["How sure"] = terms.explain_rates_in(" ".join(describe_bounds(version))) or "No gap can be measured."
    facts["Now"] = describe_standing(number, standing)

    if url:
        parts = [f"**[Open the full report on version {number}](<{url}>)**"]
    else:
        parts = [f"For the full report, run `fairops report {number}` where the store can be read."]
    if warnings:
        parts += [f"**Before you approve: {format_count(len(warnings), 'warning')}**", _write_list(warnings)]
    parts += ["**What it does**", "\n".join(f"- **{label}.** {escape(text)}" for label, text in facts.items())]
    if not is_restricted:
        parts += [f"**Who is accepted, by {escape(name_score(version['meaning']))}**", _list_cutoffs(version)]
        if notes := [words.shorten(note, 400) for note in version["notes"]]:
            more = [f"The report has {len(notes) - _MOST_NOTES} more."] if len(notes) > _MOST_NOTES else []
            parts += ["**Notes**", _write_list(notes[:_MOST_NOTES] + more)]
    return "\n\n".join(parts)


def write_alert_note(incidents: Sequence[Incident], url: str | None) -> str:
    """Return as many of the open incidents as fit in a note, each with its group, date and next step."""
    gravest, *others = incidents = sort_by_gravity(incidents)
    # Airflow shows a note's first line until it is opened.
    more = f", and {len(others):,} more" if others else ""
    note = f"{NOTE_HEADING} {escape(words.shorten(gravest.topic, 100))}, since {gravest.since}{more}.**"
    if url:
        note += f" [Open the monitoring page](<{url}>)"
    note += "\n"
    for each in incidents:
        what = escape(words.capitalize(words.shorten(each.headline, 240)))
        # The advice is in our own words, whose commands are already marked as code.
        line = f"\n- **Since {each.since}, {each.severity} severity.** {what} **Next:** {each.advice}"
        if len(note + line) <= _LONGEST_NOTE:
            note += line
    return note


def write_audit_note(answer: Finding, url: str | None) -> str:
    """Return an audit's conclusion, with a link to its report."""
    return f"{NOTE_HEADING} {escape(answer['text'])}**" + (f" [Open the audit](<{url}>)" if url else "")


def _write_list(items: Sequence[str]) -> str:
    return "\n".join(f"- {escape(item)}" for item in items)


def _list_cutoffs(version: VersionInfo) -> str:
    """Return a line for each of the groups with the lowest impact ratios."""

    def describe(group: VersionGroup, ratio: float | None) -> str:
        accepted, by_coin, _ = split_bands(group, version)
        scores = ", or ".join(accepted) or "no score for certain"
        coin = f"; by coin at {'; '.join(by_coin)}" if by_coin else ""
        rates = f"Selection rate {format_percent(group['selection_rate'])}, impact ratio {format_ratio(ratio)}."
        return f"- **{escape(words.format_name(group['group']))}:** {escape(f'{scores}{coin}. {rates}')}"

    by_ratio = sorted(zip(version["groups"], compute_impact_ratios(version), strict=True), key=lambda x: x[1] or 0)
    lines = [describe(group, ratio) for group, ratio in by_ratio[:_MOST_GROUPS]]
    if more := len(by_ratio) - len(lines):
        lines.append(f"- The report has {format_count(more, 'more group')}, none with a lower impact ratio.")
    return "\n".join(lines)
