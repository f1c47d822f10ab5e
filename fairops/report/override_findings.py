"""States in plain words what people's overrides did to each group's selection rate."""

from collections.abc import Iterator

from fairops.limits import LEAST_CELL
from fairops.report import words
from fairops.report.parts import make_finding
from fairops.results.audit import Audit
from fairops.results.common import Finding
from fairops.results.overrides import OverrideGroup, OverrideTable
from fairops.wording import format_percent, list_briefly

_MATERIAL_FALL = 0.02  # of an impact ratio
_NOTE = (
    "People decided some rows in place of the rule. The tables of overrides have the decisions as they were issued, "
    "and every other figure is on the rule's own decisions."
)


def add_override_findings(audit: Audit, full: Audit) -> None:
    """Add findings and a note on an edition's overrides. `full` is the same audit with nothing withheld."""
    tables = list(zip(audit["overrides"], full["overrides"], strict=True))
    harms = [finding for table, full_table in tables for finding in _describe_harms(table, full_table)]
    calm = (
        "People overruled or completed some of the rule's decisions. That lowered no group's impact ratio to under "
        "four fifths, nor widened a significant difference materially."
    )
    audit["findings"] = [*harms, *audit["findings"]] if harms else [*audit["findings"], make_finding("info", calm)]
    audit["notes"].append(_NOTE)
    if any(None in row["people"].values() for table, _ in tables for row in table["rows"]):
        audit["notes"].append(
            f"Overrides of fewer than {LEAST_CELL} people are withheld from this edition, with the figures that would "
            "give them away. The store's restricted/audits has the full edition."
        )


def overrides_do_harm(audit: Audit, full: Audit) -> bool:
    """Return whether an edition has a finding that overrides set a group back."""
    tables = zip(audit.get("overrides", []), full.get("overrides", []), strict=True)
    return any(finding for table, full_table in tables for finding in _describe_harms(table, full_table))


def _describe_harms(table: OverrideTable, full_table: OverrideTable) -> Iterator[Finding]:
    """Yield a finding on each group that overrides set back. One whose figures are withheld is only named."""
    unshown = []
    for row, full_row in zip(table["rows"], full_table["rows"], strict=True):
        before, after = row["before"], row["after"]
        if not _is_set_back(full_row) or before["selection_rate"] is None:
            continue
        if after is None or not _is_set_back(row):
            unshown.append(words.format_name(row["group"]))
            continue
        yield make_finding(
            "attention",
            f"Overrides lowered the impact ratio of {words.format_name(row['group'])} from "
            f"{words.format_ratio(before['impact_ratio'])} to {words.format_ratio(after['impact_ratio'])}. "
            f"The rule accepted {format_percent(before['selection_rate'])} of them, and with people's decisions "
            f"{format_percent(after['selection_rate'])} were accepted.",
        )
    if unshown:
        yield make_finding(
            "attention",
            f"Overrides lowered the impact ratio of {list_briefly(unshown)}. This edition withholds the figures.",
        )


def _is_set_back(row: OverrideGroup) -> bool:
    """Return whether overrides took a group under four fifths, or materially lowered a ratio that is of concern."""
    before, after = row["before"], row["after"]
    if after is None or after["impact_ratio"] is None or before["impact_ratio"] is None:
        return False
    if after["below_four_fifths"] and not before["below_four_fifths"]:
        return True
    is_of_concern = bool(after["significant"] or after["below_four_fifths"])
    return is_of_concern and before["impact_ratio"] - after["impact_ratio"] >= _MATERIAL_FALL
