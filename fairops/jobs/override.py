"""The `override` job: records decisions that people made in place of the rule's, and has the feed follow them."""

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from fairops.errors import Refused
from fairops.jobs.context import Context, identify_user
from fairops.results.overrides import OverriddenRow, OverrideResult
from fairops.store.entries import Overridden, Stored
from fairops.store.feed_files import repair_feed
from fairops.store.migration import migrate
from fairops.store.override_files import Override, keep_overrides, read_overrides
from fairops.store.records import scan_record
from fairops.store.state import State
from fairops.store.store import Store
from fairops.warehouse.override_list import Instruction
from fairops.wording import format_count, list_briefly

_NOTHING = "Nothing was changed."


def override(
    context: Context, instructions: Sequence[Instruction], by: str | None = None, dry_run: bool = False
) -> OverrideResult:
    """Record these decisions in one log entry, or refuse them all. One that stands already is not recorded again."""
    store, user = context.store, identify_user(by)
    by_date = _group_by_date(instructions)
    rows, _ = _plan(store, by_date, user)
    if not dry_run:
        migrate(store)
        written: dict[dt.date, Stored] = {}

        def build_entry(state: State) -> Overridden | None:
            nonlocal rows
            # Being called again means that another job took the entry's number, so no entry names these files.
            while written:
                store.files.delete(written.popitem()[1].key)
            rows, added = _plan(store, by_date, user)
            written.update({day: keep_overrides(store, day, new) for day, new in added.items() if new})
            return Overridden(files=dict(written), by=user) if written else None

        store.log.append(build_entry)
        for day in by_date:
            repair_feed(store, day)
    return {"overrides": rows, "changed": sum(row["decision"] != row["before"] for row in rows), "dry_run": dry_run}


def _group_by_date(instructions: Sequence[Instruction]) -> dict[dt.date, list[Instruction]]:
    """Return the instructions of each date. Of two on one row that agree the first is kept, and others are refused."""
    by_date: dict[dt.date, dict[str, Instruction]] = defaultdict(dict)
    for each in instructions:
        first = by_date[each.day].setdefault(each.id, each)
        if first.decision != each.decision:
            message = f"Id {each.id} has two decisions on {each.day} ({first.place}; {each.place})."
            raise Refused("conflicting_rows", message, f"{_NOTHING} Keep the one that is final.")
    return {day: list(by_id.values()) for day, by_id in sorted(by_date.items())}


def _plan(
    store: Store, by_date: Mapping[dt.date, Sequence[Instruction]], user: str
) -> tuple[list[OverriddenRow], dict[dt.date, list[Override]]]:
    """Return what the instructions do to each row as the log stands, and each date's overrides to add."""
    now = dt.datetime.now(dt.UTC).replace(microsecond=0)
    rows: list[OverriddenRow] = []
    added: dict[dt.date, list[Override]] = defaultdict(list)
    for day, instructions in by_date.items():
        rule_decisions = _read_rule_decisions(store, day, instructions)
        revision = store.state.live[day].revision
        histories: dict[str, list[Override]] = defaultdict(list)
        for earlier in read_overrides(store, day, list(rule_decisions)):
            histories[earlier.id].append(earlier)
        for each in instructions:
            history, rule_decision = histories[each.id], rule_decisions[each.id]
            row = _describe_row(each, history[-1] if history else None, rule_decision)
            if row["status"] != "unchanged":
                _refuse_stale_line(each, history)
                new = Override(
                    each.id, each.decision, each.reason, each.notice, each.by or user, now, revision, rule_decision
                )
                added[day].append(new)
            rows.append(row)
    return rows, added


def _read_rule_decisions(store: Store, day: dt.date, instructions: Sequence[Instruction]) -> dict[str, bool | None]:
    """Return the rule's decision on each of these rows of a date. Refuse a date or an id that is not in the feed."""
    state = store.state
    where = f" ({instructions[0].place})" if instructions[0].place else ""
    if day < state.purged_before:
        raise Refused("purged", f"The rows of {day} were purged{where}.", f"{_NOTHING} They can no longer be decided.")
    if day in state.withdrawals:
        raise Refused("withdrawn", f"{day} was withdrawn{where}.", f"{_NOTHING} Apply that date again first.")
    if day not in state.live:
        remedy = f"{_NOTHING} Give the date of the rule's decision, which `fairops explain ID` shows."
        raise Refused("not_published", f"{day} has no published batch{where}.", remedy)
    record = scan_record(store, state.live[day]).select("id", "decision")
    found = dict(record.filter(pl.col("id").is_in([each.id for each in instructions])).collect().rows())
    if unknown := [each for each in instructions if each.id not in found]:
        named = list_briefly((f"{each.id} ({each.place})" if each.place else each.id for each in unknown), 5)
        raise Refused(
            "unknown_id",
            f"{format_count(len(unknown), 'id is', 'ids are')} not among the decisions of {day}: {named}.",
            f"{_NOTHING} Check the date, and give each id as the feed writes it: 007 and 7 differ. "
            "Leave out anyone who has been erased.",
        )
    return found


def _describe_row(instruction: Instruction, latest: Override | None, rule_decision: bool | None) -> OverriddenRow:
    """Return what an instruction does to a row, whose `latest` override may have been an undoing."""
    standing = latest.decision if latest else None
    row: OverriddenRow = {
        "id": instruction.id,
        "date": str(instruction.day),
        "status": "recorded" if standing is None else "replaced",
        "decision": rule_decision if instruction.decision is None else instruction.decision,
        "before": rule_decision if standing is None else standing,
        "rule_decision": rule_decision,
    }
    if instruction.decision is None:
        row["status"] = "unchanged" if standing is None else "undone"
    elif latest and _repeats(instruction, latest):
        row["status"] = "unchanged"
    return row


def _repeats(instruction: Instruction, earlier: Override) -> bool:
    """Return whether an instruction says what an earlier override said, whoever gives it now."""
    says_the_same = (instruction.decision, instruction.reason) == (earlier.decision, earlier.reason)
    return says_the_same and instruction.notice in (None, earlier.notice)


def _refuse_stale_line(instruction: Instruction, history: Sequence[Override]) -> None:
    """Refuse a line of a file that was recorded once, and has been replaced or undone since.

    Loading last week's list again would otherwise take back a later decision, and nobody would know.
    """
    if instruction.place and any(_repeats(instruction, earlier) for earlier in history):
        latest = history[-1]
        raise Refused(
            "stale_override",
            f"The override of id {instruction.id} ({instruction.place}) was recorded before, "
            f"and {latest.by} has changed it since, on {latest.at:%Y-%m-%d}: {latest.reason}",
            f"{_NOTHING} Remove that line, or give it a new reason if it is to stand again.",
        )
