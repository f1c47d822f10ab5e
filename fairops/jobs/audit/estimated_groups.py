"""Lists the tables that have an estimated column, each with its rows."""

from collections.abc import Sequence

import numpy as np

from fairops.core.audit.sample import make_natural_sort_key
from fairops.core.estimation.groups import Row, TableGroups
from fairops.jobs.audit.measure import Measured
from fairops.results.common import Group
from fairops.warehouse.counts.for_estimates import Estimator


def list_table_groups(estimator: Estimator, measured: Measured, columns: Sequence[str]) -> list[TableGroups]:
    """Return a table for each estimated column, and one for all the protected `columns` if there are several."""
    tables = [[name] for name in estimator.proxy.names]
    if len(columns) > 1:
        tables.append(list(columns))
    return [_build_table_groups(estimator, measured, by) for by in tables]


def _build_table_groups(estimator: Estimator, measured: Measured, by: list[str]) -> TableGroups:
    proxy, correction = estimator.proxy, estimator.correction
    stated_columns = [name for name in by if name not in proxy.names]
    stated: list[Group] = [{}]
    members = [list(range(len(measured.samples)))]
    if stated_columns:
        breakdown = next(each for each in measured.breakdowns if each.by == stated_columns)
        stated, members = breakdown.groups, breakdown.members
    cells = np.zeros((len(stated) + 1, len(measured.samples)))
    for index, own in enumerate(members):
        cells[index, own] = 1
    cells[-1] = 1 - cells.sum(axis=0)
    estimated, combinations = proxy.select_groups(by)
    identified, certain = correction.find_identified(combinations), correction.find_certain(combinations)
    rows = [
        Row({name: (values | other)[name] for name in by}, s, k, bool(identified[k]), bool(certain[k]))
        for s, values in enumerate(stated)
        for k, other in enumerate(estimated)
    ]
    rows.sort(key=lambda row: make_natural_sort_key(list(row.group.values())))
    return TableGroups(by, rows, cells, combinations, len(by) - len(stated_columns))
