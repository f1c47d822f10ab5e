"""The summary of a bias audit that NYC Local Law 144 has an employer publish (6 RCNY 5-303).

It is for the public, so it names no file, column of scores, cut-off or command, unless it is not ready to publish.
"""

import datetime as dt
from collections.abc import Sequence
from itertools import groupby

from fairops.config.settings import LocalLaw144Settings
from fairops.core.audit.local_law_144 import Category, LawTables
from fairops.report import words
from fairops.report.parts import Answer, Block, Cell, Fact, Facts, Page, Section, Table, render_page
from fairops.results.audit import Audit
from fairops.wording import format_headcount, format_percent, format_ratio, list_briefly

_NOT_STATED = "Not stated."
_UNDECIDED = "They are in no selection rate."
_EXCLUDED = "The categories marked “left out” are under 2% of the people, and are in no impact ratio."


def render_local_law_144_page(audit: Audit, tables: LawTables, settings: LocalLaw144Settings, today: dt.date) -> str:
    """Return the summary as HTML. If something that the rule requires is lacking, it opens by saying what."""
    subject = audit["subject"]
    period = f" It covers {subject['first_date']} to {subject['last_date']}." if subject["first_date"] else ""
    people = subject["people"] + subject["left_out"]
    facts = [
        Fact("Tool", settings.tool or audit["name"]),
        Fact("Date of the audit", str(today)),
        Fact("Distribution date", str(settings.distribution_date or _NOT_STATED)),
        Fact("Independent auditor", settings.auditor or _NOT_STATED),
        Fact("Data", f"{settings.data or _NOT_STATED}{period}"),
        Fact("Assessed", f"{format_headcount(people)}."),
    ]
    # An edition withholds this number where it would describe a few people.
    if undecided := sum((subject["held"] or {}).values()):
        facts.append(Fact("Without a decision", f"{words.format_people(undecided)} of them. {_UNDECIDED}"))
    elif any(round(people - _count_people(rows)) > 0 for rows in _split_by_table(tables.selection_rates)):
        facts.append(Fact("Without a decision", f"Some of them. {_UNDECIDED}"))
    if _excludes(tables):
        facts.append(Fact("Why small categories are left out", settings.exclusion or _NOT_STATED))
    # It is rounded for publication.
    median = "" if subject["median"] is None else f", which is about {words.format_score(subject['median'])}"

    def build_page(max_rows: int) -> Page:
        selection = (
            "The selection rate is the share of a category who were selected. The impact ratio is that rate divided by "
            "the rate of the most selected category."
        )
        scoring = (
            f"The scoring rate is the share of a category who scored better than the median of everyone{median}. The "
            "impact ratio is that rate divided by the rate of the highest scoring category."
        )
        sections = [
            Section("About this audit", [Facts(facts)]),
            Section("Selection rates", _build_tables(selection, tables.selection_rates, "Selected", "Selection rate")),
            Section("Scoring rates", _build_tables(scoring, tables.scoring_rates, "Above the median", "Scoring rate")),
        ]
        lacking = _list_lacking(tables, settings)
        answer = Answer("doubtful", "Draft: not ready to publish.", lacking) if lacking else None
        subtitle = "Summary of results under New York City Local Law 144 of 2021."
        return Page(f"Bias audit of {settings.tool or audit['name']}", subtitle, answer, sections, folds=False)

    return render_page(build_page)


def _list_lacking(tables: LawTables, settings: LocalLaw144Settings) -> list[str]:
    """Return a sentence on each thing that the rule requires and the page lacks, with its remedy."""
    lacking = []
    given = {"distribution_date": settings.distribution_date, "auditor": settings.auditor, "data": settings.data}
    if _excludes(tables):
        given["exclusion"] = settings.exclusion
    if unset := [key for key, value in given.items() if not value]:
        lacking.append(f"Under [local_law_144] in fairops.toml, set {list_briefly(unset)}, and audit again.")
    if any(each.withheld or each.left_out for each in (*tables.selection_rates, *tables.scoring_rates)):
        lacking.append(
            "The rule asks for every category's figures. To protect very few people, some figures here are withheld or "
            "leave those people out. To give them in full, add --publish-small-categories to the audit. That can "
            "reveal a person's result."
        )
    if len(_split_by_table(tables.selection_rates)) < 3:
        lacking.append(
            "The rule asks for sex, for race or ethnicity, and for the two together. List both columns in "
            "scores.groups."
        )
    return lacking


def _excludes(tables: LawTables) -> bool:
    return any(each.excluded for each in (*tables.selection_rates, *tables.scoring_rates))


def _split_by_table(categories: Sequence[Category]) -> list[list[Category]]:
    return [list(rows) for _, rows in groupby(categories, lambda each: each.by)]


def _count_people(rows: Sequence[Category]) -> float:
    """Return the people that one table accounts for: those in its rows, left out of them, or of unknown category."""
    return sum(each.whole + each.left_out for each in rows) + rows[0].unknown


def _build_tables(intro: str, categories: Sequence[Category], part: str, rate: str) -> list[Block]:
    """Return a table for each kind of category. The rule asks for every row, so none is left off."""
    blocks: list[Block] = []
    for rows in _split_by_table(categories):
        by = words.format_columns([column.replace("_", " ") for column in rows[0].by])
        caption = f"By {by}. In an unknown category, and so in no row: {format_headcount(rows[0].unknown)}."
        blocks.append(
            Table(caption, ["Category", "People", part, rate, "Impact ratio"], [_list_cells(each) for each in rows])
        )
    if any(each.excluded for each in categories):
        blocks.append(_EXCLUDED)
    return [intro, *blocks] if blocks else []


def _list_cells(category: Category) -> list[Cell | str]:
    missing = "withheld" if category.withheld else "none"
    return [
        " / ".join(category.group.values()),
        words.format_people(category.whole),
        missing if category.part is None else words.format_people(category.part),
        format_percent(category.rate, missing=missing),
        "left out" if category.excluded else format_ratio(category.impact_ratio, missing=missing),
    ]
