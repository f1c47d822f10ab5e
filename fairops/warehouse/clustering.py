"""How many counted people are one independent person's worth of evidence (Kish's design effect)."""

from collections.abc import Sequence

import numpy as np

from fairops.core.counts import Floats
from fairops.core.groups import Grouping
from fairops.sqltext import query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows


def clustering(
    engine: Engine, rows: Rows, grouping: Grouping, windows: Sequence[str], labelled: bool, recurring: bool
) -> Floats:
    """By window, each an SQL condition, and group. Of a group's labels, the most clustered one counts."""
    found = np.zeros((len(windows), len(grouping.groups), 3, 2))
    if not (recurring or rows.weighted):
        return np.ones(found.shape[:2])
    numbers = range(len(windows))
    own = [f"CASE WHEN {window} THEN weight ELSE 0 END" for window in windows]
    # A row with no person is a person of its own.
    alone = [f"CASE WHEN person IS NULL THEN sum({each} * {each}) ELSE sum({each}) * sum({each}) END" for each in own]
    sums = engine.query(
        query(
            "clustering",
            rows=rows.sql,
            groups=rows.groups,
            label="label" if labelled else "CAST(NULL AS INTEGER)",
            totals=", ".join(f"sum({own[n]}) AS w{n}, {alone[n]} AS s{n}" for n in numbers),
            sums=", ".join(f"sum(w{n}) AS w{n}, sum(s{n}) AS s{n}" for n in numbers),
        )
    )
    for row in sums.iter_rows():
        label, *totals = row[rows.group_count :]
        if (group := grouping.index_of(row[: rows.group_count])) is not None:
            found[:, group, 2 if label is None else label] += np.reshape(totals, (-1, 2))
    ratios = np.divide(found[..., 1], found[..., 0], out=np.zeros(found.shape[:3]), where=found[..., 0] > 0).max(axis=2)
    ratios = np.where(ratios > 0, ratios, ratios.max() or 1.0)
    # Sums of floats differ in their last digits from run to run, and a retry must give the same verdicts.
    return np.array([[float(f"{ratio:.6g}") for ratio in window] for window in ratios])
