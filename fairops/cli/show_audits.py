"""Audits and reports as text."""

from fairops.cli.text import name, number, percent, say, say_notes, table
from fairops.results.audit import AuditResult, AuditRow
from fairops.results.versions import ReportResult

_MOST_ROWS = 40


def audit(result: AuditResult) -> None:
    say(result["subject"]["description"])
    for each in result["tables"]:
        headers = [" / ".join(each["by"]), "people", "selected", "rate", "impact ratio", "TPR", "FPR", "AUC"]
        table(headers, map(_row, each["rows"][:_MOST_ROWS]))
        if len(each["rows"]) > _MOST_ROWS:
            say(f"{len(each['rows']) - _MOST_ROWS:,} more groups are in the folder.")
    say(*(finding["text"] for finding in result["findings"]))
    say_notes(result["notes"])
    if result["restricted_folder"]:
        say(f"Figures on fewer than {result['least_cell']} people are withheld from the folder and its report.")
        say("Local Law 144 asks for every category's figures: for its two files, pass --publish-small-categories.")
        say(f"In full, and not to be handed on: {result['restricted_folder']}")
    say(f"Folder: {result['folder']}")
    say(f"Report: {result['report']}")


def report(result: ReportResult) -> None:
    say(f"Report: {result['report']}")


def _row(row: AuditRow) -> list[str]:
    return [
        name(row["group"]),
        number(row["count"], ",.0f"),
        number(row["selected"], ",.0f"),
        percent(row["selection_rate"]),
        number(row["impact_ratio"], ".3f") + (" (under 4/5)" if row["below_four_fifths"] else ""),
        percent(row["tpr"]),
        percent(row["fpr"]),
        number(row["auc"], ".3f"),
    ]
