"""Writes a search's folders, from which an outsider can recompute it. docs/alternatives.md describes each file."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from fairops.core.alternatives.disclosure import DECISIONS, HALVES, INTERVALS, OUTCOMES
from fairops.core.alternatives.rules import CLUSTERED, PEOPLE
from fairops.core.audit.sample import as_headcount
from fairops.core.groups import format_group
from fairops.jobs.alternatives.editions import Edition, Search
from fairops.jobs.audit.folder import as_json
from fairops.jobs.context import Context
from fairops.report.pages.alternatives_page import render_alternatives_page
from fairops.report.sheets import Sheet, SheetRow, as_csv
from fairops.results.alternatives import Alternatives
from fairops.store.entries import Stored

_DECISIONS = ("declined", "accepted")
# The axes of a rule's sums: each one's column, its values, and the level of disclosure from which it is shown.
_AXES = (
    ("half", ("choosing", "held_out"), HALVES),
    ("label", ("unfavorable", "favorable", "unlabelled"), OUTCOMES),
    ("in_use", _DECISIONS, INTERVALS),
    ("decision", _DECISIONS, DECISIONS),
)


def write_edition(
    context: Context, folder: str, search: Search, edition: Edition, manifest: Mapping[str, object], script: str
) -> dict[str, Stored]:
    """Write one folder, and return its files by name. The manifest comes last, so one without it was cut short."""
    result = edition.result
    sheets = build_table_sheets(result) | {"counts/rules": list(_list_counts(search, edition))}
    texts = {
        "report.html": render_alternatives_page(result),
        "alternatives.json": as_json({"format": manifest["format"], **result}),
        "queries.sql": script,
    }
    texts |= {f"{name}.csv": as_csv(rows, context.config.scores.groups) for name, rows in sheets.items() if rows}
    files = {name: context.store.keep_bytes(f"{folder}/{name}", text.encode()) for name, text in sorted(texts.items())}
    digests = {name: stored.sha256 for name, stored in files.items()}
    text = as_json({**manifest, "subject": result["subject"], "files": digests})
    return files | {"manifest.json": context.store.keep_bytes(f"{folder}/manifest.json", text.encode())}


def build_table_sheets(result: Alternatives) -> dict[str, Sheet]:
    """Return the result's tables by the names of their files."""
    baseline, candidates = result["baseline"], result["candidates"]
    groups: Sheet = [{"rule": "in use", "score": baseline["score"], **_flatten(row)} for row in baseline["groups"]]
    for candidate in candidates:
        groups += [{"rule": "candidate", "score": candidate["score"], **_flatten(row)} for row in candidate["groups"]]
    sheets: dict[str, Sheet] = {
        "tables/candidates": [
            {"rule": "in use", **_flatten(baseline)},
            *({"rule": "candidate", **_flatten(candidate)} for candidate in candidates),
        ],
        "tables/groups": groups,
        "tables/frontier": [_flatten(point) for point in result["frontier"]],
    }
    mark = {"estimated_columns": " and ".join(result["estimation"]["columns"])} if result["estimation"] else {}
    return {name: [{**row, **mark} for row in rows] for name, rows in sheets.items()}


def _flatten(row: Mapping[str, object]) -> dict[str, object]:
    """Return a row without its nested table, and with other groups and lists of measures as text."""
    flat = {name: value for name, value in row.items() if name != "groups"}
    for name, value in flat.items():
        if name in ("reference", "lowest_group") and isinstance(value, dict):
            flat[name] = format_group(value)
        elif name == "best_for" and isinstance(value, list):
            flat[name] = " and ".join(value)
    return flat


def _list_counts(search: Search, edition: Edition) -> Iterator[SheetRow]:
    """Yield the people of each rule and group, split as finely as that group may be shown."""
    groups = search.counts.groups
    for rule, figures in edition.rules.items():
        is_chosen = search.choice is not None and rule is search.choice.rule
        by_group = np.tensordot(groups.members, figures.rule.sums[..., : CLUSTERED + 1], axes=1)
        for name, sums, level in zip([*groups.names, {}], by_group, figures.shown.levels, strict=True):
            if level < DECISIONS:
                continue
            level = level if is_chosen else min(level, INTERVALS)
            columns = {column: values if level >= needed else ("all",) for column, values, needed in _AXES}
            joined = tuple(axis for axis, (_, _, needed) in enumerate(_AXES) if level < needed)
            totals = sums.sum(axis=joined).reshape(-1, 2)
            for values, total in zip(product(*columns.values()), totals, strict=True):
                if total[PEOPLE]:
                    yield {
                        "rule": "in use" if rule is search.counts.baseline else "candidate",
                        "score": rule.score,
                        "threshold": rule.threshold,
                        "by": " / ".join(name),
                        "group": name,
                        **dict(zip(columns, values, strict=True)),
                        "people": as_headcount(total[PEOPLE]),
                        "design_effect": float(f"{total[CLUSTERED] / total[PEOPLE]:.6g}"),
                    }
