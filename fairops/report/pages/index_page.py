"""The page that shows a project at a glance, and links to the others.

Anyone who may read the store's public part may read it, so it names nobody, and gives no count of decisions.
"""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fairops.core.drift.incidents import Incident, sort_by_gravity
from fairops.report import words
from fairops.report.parts import Answer, Fact, Facts, Page, Section, render_page
from fairops.report.terms import Terms, describe_missing, describe_unchecked, list_constraints, name_rule
from fairops.results.common import Finding
from fairops.results.monitoring import StatusResult
from fairops.results.versions import SettingsInfo
from fairops.wording import format_count, list_briefly

_MOST_INCIDENTS = 6


@dataclass(frozen=True)
class LatestAudit:
    """The newest audit's page, and what it found. Those of format 1 do not say."""

    page: str
    made_on: str
    description: str
    answer: Finding | None


@dataclass(frozen=True)
class Overview:
    """What the index shows. Pages are given by their keys in the store."""

    status: StatusResult
    written_at: dt.datetime
    settings: SettingsInfo | None  # of the version in force
    undecided_version: int | None  # the newest, if it has been neither promoted nor rejected
    incidents: Sequence[Incident]  # those that are open
    unchecked: Sequence[dt.date]
    version_pages: Mapping[int, str]
    monitoring_page: str | None
    audit: LatestAudit | None
    search_page: str | None

    @property
    def pages(self) -> list[str]:
        """Every page that the index links to."""
        pages = [self.monitoring_page, self.audit.page if self.audit else None, self.search_page]
        return [*self.version_pages.values(), *(page for page in pages if page)]


def render_index_page(overview: Overview) -> str:
    """Return the index as HTML."""
    subtitle = (
        f"As of {words.format_time(overview.written_at)}. Each command that changes the project rewrites this page."
    )
    sections = [
        Section("Open incidents", [Facts(facts)] if (facts := list(_describe_incidents(overview))) else []),
        Section(
            "At a glance",
            [Facts([*_describe_versions(overview), *_describe_nights(overview), *_describe_audit(overview)])],
        ),
    ]
    page = Page(overview.status["name"], subtitle, _state_answer(overview), sections)
    return render_page(lambda max_rows: page)


def _state_answer(overview: Overview) -> Answer:
    """Return what needs attention, the gravest first, or that nothing does."""
    status, audit = overview.status, overview.audit
    problems = []
    if overview.incidents:
        problems.append(f"{format_count(len(overview.incidents), 'incident is', 'incidents are')} open.")
    if audit and audit.answer and audit.answer["level"] == "attention":
        problems.append("The latest audit needs attention.")
    is_grave = bool(problems)
    for count, one, many in (
        (len(status["missing_nights"]), "night is missing", "nights are missing"),
        (len(status["late_rows"]), "night has late rows", "nights have late rows"),
        (len(overview.unchecked), "night has not been checked", "nights have not been checked"),
        (len(_list_tables_behind(status)), "table is behind the store", "tables are behind the store"),
        (status["undelivered_messages"], "alert was not delivered", "alerts were not delivered"),
    ):
        if count:
            problems.append(f"{format_count(count, one, many)}.")
    if problems:
        return Answer("bad" if is_grave else "doubtful", problems[0], [" ".join(problems[1:])] if problems[1:] else [])
    if not (status["last_night"] or status["last_monitored"] or audit):
        return Answer("plain", "Nothing has been decided or audited yet.")
    return Answer(
        "good", "No incident is open, and no night is missing." if status["last_night"] else "Nothing is open."
    )


def _describe_incidents(overview: Overview) -> Iterator[Fact]:
    for incident in sort_by_gravity(overview.incidents)[:_MOST_INCIDENTS]:
        text = (
            f"{Terms().explain_rates_in(words.capitalize(incident.headline))} Severity {incident.severity}. What to "
            f"do: {incident.advice}"
        )
        yield Fact(f"Since {incident.since}", text)
    if len(overview.incidents) > _MOST_INCIDENTS:
        yield Fact("More", f"`fairops status` lists all {len(overview.incidents):,}.")


def _describe_versions(overview: Overview) -> Iterator[Fact]:
    """Yield the version in force, those that are to follow it, and the newest if it awaits a decision."""

    def describe(label: str, number: int, text: str) -> Fact:
        if page := overview.version_pages.get(number):
            return Fact(label, text, (f"Report on version {number}", page))
        return Fact(label, f"{text} For its report, run `fairops report {number}`.")

    number, settings = overview.status["version"], overview.settings
    if number and settings:
        rule = "; ".join([name_rule(settings), *list_constraints(settings)])
        yield describe("In force", number, f"Version {number}: {rule}.")
    else:
        yield Fact("In force", "No version.")
    for each in overview.status["scheduled_promotions"]:
        yield describe("Coming", each["version"], f"Version {each['version']} takes over on {each['effective']}.")
    if newest := overview.undecided_version:
        yield describe("Awaiting approval", newest, f"Version {newest} is neither promoted nor rejected.")


def _describe_nights(overview: Overview) -> Iterator[Fact]:
    """Yield the last night, those that are missing or have late rows, and how far monitoring has got."""
    status = overview.status
    if last := status["last_night"]:
        held = f", of which {last['held']:,} could not be decided" if last["held"] else ", all decided"
        yield Fact(
            "Last night", f"{last['date']}: {format_count(last['rows'], 'row')}{held}, by version {last['version']}."
        )
    if status["missing_nights"]:
        yield Fact("Missing nights", describe_missing(status["missing_nights"]))
    if late := [each["date"] for each in status["late_rows"]]:
        yield Fact(
            "Late rows", f"{list_briefly(late, 5)}. Run `fairops apply --date {late[0]}`, and likewise for any others."
        )
    if behind := _list_tables_behind(status):
        yield Fact("Tables", f"Behind the store: {list_briefly(behind)}. Run `fairops deliver`.")
    if status["undelivered_messages"]:
        yield Fact("Alerts", "Some were not delivered. Try `fairops check --notify`.")
    if last or status["last_monitored"]:
        text = (
            f"Checked up to {status['last_monitored']}." if status["last_monitored"] else "No night has been checked."
        )
        if overview.unchecked:
            text += f" {describe_unchecked(overview.unchecked)}"
        if overview.monitoring_page:
            yield Fact("Monitoring", text, ("Latest monitoring page", overview.monitoring_page))
        else:
            yield Fact(
                "Monitoring", f"{text} For its page, run `fairops report`." if status["last_monitored"] else text
            )


def _list_tables_behind(status: StatusResult) -> list[str]:
    """Return the tables whose last delivery failed. Others that are behind may only be waiting for their turn."""
    return [table["table"] for table in status.get("tables", []) if table["failure"]]


def _describe_audit(overview: Overview) -> Iterator[Fact]:
    if audit := overview.audit:
        found = f"{audit.answer['text']} " if audit.answer else ""
        yield Fact("Latest audit", f"{found}{audit.description} Made on {audit.made_on}.", ("Audit report", audit.page))
    else:
        yield Fact("Latest audit", "None. Run `fairops audit`.")
    if overview.search_page:
        yield Fact("Alternatives", "", ("Latest search for a less discriminatory rule", overview.search_page))
