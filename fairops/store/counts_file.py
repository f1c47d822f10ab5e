"""Writes and reads a fit's counts as a Parquet file. Everything that is not an array goes in the file's metadata."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from fairops.core.counts import Counts, Levels
from fairops.core.groups import Grouping
from fairops.parquet_files import scan
from fairops.store.log import FORMAT
from fairops.store.metadata import read_metadata
from fairops.store.version import FitData

# The file's name for each field of Levels, in the order of the fields.
_COLUMNS = ("best", "worst", "favorable", "unfavorable", "unlabelled", "chance", "boost")
_SCALAR_FIELDS = ("higher_is_better", "yes_no", "noise")


def write_counts(path: Path, counts: Counts, data: FitData) -> None:
    """Write the counts with a row for each group and score level, and with a description of their data."""
    everyone = list(counts.levels)
    if counts.ungrouped:
        everyone.append(counts.ungrouped)  # people in no group come after the last group
    by_field = zip(*(each.columns() for each in everyone), strict=True)
    columns = {name: np.concatenate(arrays) for name, arrays in zip(_COLUMNS, by_field, strict=True)}
    group = np.repeat(np.arange(len(everyone), dtype=np.int32), [len(levels) for levels in everyone])
    metadata = {"format": FORMAT, "grouping": counts.grouping.as_dict(), "data": data.as_dict()}
    metadata |= {name: getattr(counts, name) for name in _SCALAR_FIELDS}
    table = pl.DataFrame({"group": group} | columns)
    table.write_parquet(path, compression="snappy", metadata={"fairops": json.dumps(metadata)})


def read_counts(path: Path) -> tuple[Counts, FitData]:
    """Return the counts that `write_counts` wrote, and the description of their data."""
    metadata = read_metadata(path)
    grouping = Grouping.model_validate(metadata["grouping"])
    table = scan(path).collect()
    group_ends = np.searchsorted(table["group"].to_numpy(), np.arange(1, len(grouping.groups) + 1))
    columns = [np.split(table[name].to_numpy(), group_ends) for name in _COLUMNS]
    *levels, ungrouped = (Levels(*group) for group in zip(*columns, strict=True))
    data = FitData.model_validate(metadata["data"])
    scalars = {name: metadata[name] for name in _SCALAR_FIELDS}
    effects = tuple(data.clustering) if data.clustering and set(data.clustering) != {1} else None
    return Counts(grouping, tuple(levels), design_effects=effects, ungrouped=ungrouped or None, **scalars), data
