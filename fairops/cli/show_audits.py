"""Printing the results of `audit` and `report` as text."""

from fairops.cli.text import format_name, format_number, format_share, print_table, say, say_notes
from fairops.results.audit import AuditResult, AuditRow, AuditTable
from fairops.results.versions import ReportResult
from fairops.wording import (
    UNDER_FOUR_FIFTHS,
    format_amount,
    format_count,
    format_difference,
    format_points,
    format_ratio,
)

_MOST_ROWS = 40


def print_audit(result: AuditResult) -> None:
    """Print an audit's tables and findings, and where its files are."""
    subject = result["subject"]
    say(subject["description"], result["answer"]["text"])
    meanings = (("Accepted", subject["accepted_means"]), ("The favorable outcome", subject["favorable_means"]))
    say(*(f"{name} means {meaning}." for name, meaning in meanings if meaning))
    for table in result["tables"]:
        if result["subject"]["kind"] != "amounts":
            headers = ["people", "accepted", "selection rate", "impact ratio", "TPR", "FPR", "AUC"]
            _print_rows(table, headers, [_format_row(row) for row in table["rows"]])
        _print_comparisons(table)
    for heading, parts in (
        ("stage", [(each["stage"], each["tables"]) for each in result["stages"]]),
        ("cut-off", [(f"{each['threshold']:.15g}", each["tables"]) for each in result["thresholds"]]),
    ):
        for tables in zip(*(own for _, own in parts), strict=True):
            named = zip((name for name, _ in parts), tables, strict=True)
            lines = [[*_format_row(row)[:5], name] for name, table in named for row in table["rows"]]
            _print_rows(tables[0], ["people", "accepted", "selection rate", "impact ratio", heading], lines)
    say(*(finding["text"] for finding in result["findings"]))
    say_notes(result["notes"])
    if result["restricted_folder"]:
        say(f"Figures on fewer than {result['least_cell']} people are withheld from the folder and its report.")
        if not result["local_law_144_is_whole"]:
            say("Local Law 144 asks for every category's figures: for its files, pass --publish-small-categories.")
        say(f"In full, and not to be handed on: {result['restricted_folder']}")
    say(f"Folder: {result['folder']}")
    if result["local_law_144_summary"]:
        say(f"Summary for Local Law 144: {result['local_law_144_summary']}")
    say(f"Report: {result['report']}")


def print_report(result: ReportResult) -> None:
    """Print where the page was written, and the index that links to it."""
    say(f"Index: {result['index']}", f"Report: {result['report']}")


def _print_rows(table: AuditTable, headers: list[str], lines: list[list[str]]) -> None:
    """Print the first lines of a table, if it has any. Each starts with a group."""
    if lines:
        print_table(
            [" / ".join(table["by"]) + (" (estimated)" if table["estimated"] else ""), *headers], lines[:_MOST_ROWS]
        )
    if len(lines) > _MOST_ROWS:
        say(f"The folder has {format_count(len(lines) - _MOST_ROWS, 'more row')}.")


def _print_comparisons(table: AuditTable) -> None:
    """Print a table's comparisons within segments and under controls, and its amounts."""
    stratified_lines, adjusted_lines, amount_lines = [], [], []
    for row in table["rows"]:
        name = format_name(row["group"])
        if within := row.get("stratified"):
            ratios = [
                format_number(within["impact_ratio"], ".3f"),
                _format_estimate(within["odds_ratio"], within["odds_ratio_interval"]),
            ]
            stratified_lines.append(
                [name, *ratios, format_number(within["p_value"], ".2g"), format_number(within["shortfall"], ",.1f")]
            )
        if adjusted := row.get("adjusted"):
            effect = adjusted["marginal_effect"]
            ratios = [
                format_number(adjusted["raw_odds_ratio"], ".3f"),
                _format_estimate(adjusted["odds_ratio"], adjusted["odds_ratio_interval"]),
            ]
            adjusted_lines.append(
                [
                    name,
                    *ratios,
                    "-" if effect is None else format_points(effect),
                    format_number(adjusted["p_value"], ".2g"),
                ]
            )
        for column, amount in row.get("amounts", {}).items():
            differences = (
                format_difference(amount["difference"], amount["difference_interval"], missing="-"),
                format_number(amount["standardized_difference"], "+.2f"),
                format_difference(amount["adjusted_difference"], amount["adjusted_difference_interval"], missing="-"),
            )
            amount_lines.append([name, column, format_amount(amount["mean"]), *differences])
    _print_rows(table, ["impact ratio within segments", "odds ratio", "p-value", "shortfall"], stratified_lines)
    _print_rows(table, ["raw odds ratio", "adjusted odds ratio", "marginal effect", "p-value"], adjusted_lines)
    _print_rows(table, ["amount", "mean", "difference", "in standard deviations", "adjusted difference"], amount_lines)


def _format_estimate(value: float | None, interval: list[float] | None) -> str:
    return format_number(value, ".3f") + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")


def _format_row(row: AuditRow) -> list[str]:
    """Return a group's cells in the table that `print_audit` prints."""
    return [
        format_name(row["group"]),
        format_number(row["count"], ",.0f"),
        format_number(row["selected"], ",.0f"),
        format_share(row["selection_rate"]),
        format_ratio(row["impact_ratio"], missing="-")
        + (f" ({UNDER_FOUR_FIFTHS})" if row["below_four_fifths"] else "")
        + (" (too close to tell)" if "below_four_fifths" in row.get("not_measured", {}) else ""),
        format_share(row["tpr"]),
        format_share(row["fpr"]),
        format_number(row["auc"], ".3f"),
    ]
