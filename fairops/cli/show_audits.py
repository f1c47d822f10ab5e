"""Printing the results of `audit` and `report` as text."""

from fairops.cli.text import format_name, format_number, format_share, print_table, say, say_notes
from fairops.results.audit import AuditResult, AuditRow
from fairops.results.versions import ReportResult

_MOST_ROWS = 40


def print_audit(result: AuditResult) -> None:
    """Print an audit's tables and findings, and where its files are."""
    say(result["subject"]["description"])
    for audit_table in result["tables"]:
        headers = [" / ".join(audit_table["by"]), "people", "selected", "rate", "impact ratio", "TPR", "FPR", "AUC"]
        print_table(headers, map(_format_row, audit_table["rows"][:_MOST_ROWS]))
        if len(audit_table["rows"]) > _MOST_ROWS:
            say(f"{len(audit_table['rows']) - _MOST_ROWS:,} more groups are in the folder.")
    say(*(finding["text"] for finding in result["findings"]))
    say_notes(result["notes"])
    if result["restricted_folder"]:
        say(f"Figures on fewer than {result['least_cell']} people are withheld from the folder and its report.")
        say("Local Law 144 asks for every category's figures: for its two files, pass --publish-small-categories.")
        say(f"In full, and not to be handed on: {result['restricted_folder']}")
    say(f"Folder: {result['folder']}")
    say(f"Report: {result['report']}")


def print_report(result: ReportResult) -> None:
    """Print where the page was written."""
    say(f"Report: {result['report']}")


def _format_row(row: AuditRow) -> list[str]:
    """Return a group's cells in the table that `print_audit` prints."""
    return [
        format_name(row["group"]),
        format_number(row["count"], ",.0f"),
        format_number(row["selected"], ",.0f"),
        format_share(row["selection_rate"]),
        format_number(row["impact_ratio"], ".3f") + (" (under 4/5)" if row["below_four_fifths"] else ""),
        format_share(row["tpr"]),
        format_share(row["fpr"]),
        format_number(row["auc"], ".3f"),
    ]
