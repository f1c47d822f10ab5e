"""Counts as Parquet, with everything that is not a number in its metadata."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from fairops.core.counts import Counts, Levels
from fairops.core.groups import Grouping
from fairops.parquet_files import scan
from fairops.store.log import FORMAT
from fairops.store.metadata import about_file
from fairops.store.version import FitData

# The file's name for each field of Levels, in the order of the fields.
_COLUMNS = ("best", "worst", "favorable", "unfavorable", "unlabelled", "chance", "boost")
_FACTS = ("higher_is_better", "yes_no", "noise")


def write_counts(path: Path, counts: Counts, data: FitData) -> None:
    everyone = [*counts.levels, *filter(None, [counts.ungrouped])]  # people in no group come after the last group
    by_field = zip(*(each.columns() for each in everyone), strict=True)
    columns = {name: np.concatenate(arrays) for name, arrays in zip(_COLUMNS, by_field, strict=True)}
    group = np.repeat(np.arange(len(everyone), dtype=np.int32), [*map(len, everyone)])
    about = {"format": FORMAT, "grouping": counts.grouping.as_dict(), "data": data.as_dict()}
    about |= {name: getattr(counts, name) for name in _FACTS}
    table = pl.DataFrame({"group": group} | columns)
    table.write_parquet(path, compression="snappy", metadata={"fairops": json.dumps(about)})


def read_counts(path: Path) -> tuple[Counts, FitData]:
    about = about_file(path)
    grouping, table = Grouping.model_validate(about["grouping"]), scan(path).collect()
    ends = np.searchsorted(table["group"].to_numpy(), np.arange(1, len(grouping.groups) + 1))
    columns = [np.split(table[name].to_numpy(), ends) for name in _COLUMNS]
    *levels, ungrouped = (Levels(*group) for group in zip(*columns, strict=True))
    data, facts = FitData.model_validate(about["data"]), {name: about[name] for name in _FACTS}
    effects = tuple(data.clustering) if data.clustering and set(data.clustering) != {1} else None
    return Counts(grouping, tuple(levels), design_effects=effects, ungrouped=ungrouped or None, **facts), data
