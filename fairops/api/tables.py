"""Converts between users' tables, which may be of polars, pandas or Arrow, and the polars tables that jobs take."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, cast

import polars as pl

from fairops.errors import Refused, build_missing_extra_error
from fairops.jobs.in_memory import TABLE
from fairops.warehouse.columns.names import find_position

TableKind = Literal["polars", "lazy", "pandas", "pyarrow"]
Categories = dict[str, list[Hashable]]  # by column


def detect_kind(frame: object) -> TableKind:
    """Return which kind of table this is, and refuse anything that is not one."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return "lazy" if isinstance(frame, pl.LazyFrame) else "polars"
    # By name, since importing pandas or pyarrow takes long, and neither need be installed.
    libraries = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
    if hasattr(type(frame), "columns") and libraries & {"pandas", "pyarrow"}:
        return "pandas" if "pandas" in libraries else "pyarrow"
    message = f"A {type(frame).__name__} is not a table."
    raise Refused("bad_arguments", message, "Pass a polars or pandas DataFrame, or an Arrow Table.")


def list_columns(frame: Any) -> list[str]:
    """Return the names of a table's columns as text. The named levels of a pandas index come last."""
    match detect_kind(frame):
        case "pandas":
            return list(map(str, [*frame.columns, *_list_index_levels(frame)]))
        case "pyarrow":
            return list(frame.schema.names)
        case _:
            return list(frame.collect_schema())


def as_polars(frame: Any, wanted: Sequence[str | None]) -> pl.DataFrame:
    """Return the wanted columns of a table as a polars DataFrame. No other is read, since it may hold anything.

    If one is missing, the result has all the table's names and no rows, from which the job says what is wrong.
    """
    names = list_columns(frame)
    found = {find_position(name, names, TABLE) for name in wanted if name}
    positions = sorted(position for position in found if position is not None)
    if None in found:
        return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    match detect_kind(frame):
        case "pandas":
            try:
                from fairops.warehouse.sources.pandas import convert_column
            except ImportError:
                raise build_missing_extra_error("pandas", "Reading a pandas table") from None
            return pl.DataFrame({names[each]: convert_column(_get_pandas_column(frame, each)) for each in positions})
        case "pyarrow":
            return pl.DataFrame(frame.select(positions))
        case _:
            return cast(pl.DataFrame, frame.lazy().select(pl.nth(positions)).collect())


def find_categories(frame: Any, wanted: Sequence[str], ordered: bool) -> Categories:
    """Return the categories of each wanted column that has a categorical type, or with `ordered`, an ordered one."""
    kind, names = detect_kind(frame), list_columns(frame) if wanted else []
    found: Categories = {}
    for name in wanted:
        position = find_position(name, names, TABLE)
        if position is None:
            continue
        if kind == "pandas":
            dtype = _get_pandas_column(frame, position).dtype
            if dtype.name == "category" and (dtype.ordered or not ordered):
                found[name] = dtype.categories.tolist()
        elif kind == "pyarrow":
            column = frame.column(position)
            if hasattr(column.type, "ordered") and (column.type.ordered or not ordered):
                found[name] = column.unique().dictionary.to_pylist()
        elif isinstance(dtype := frame.collect_schema().dtypes()[position], pl.Enum):
            found[name] = dtype.categories.to_list()  # the other categorical type of polars holds only unordered text
    return found


def convert_to_kind(table: pl.DataFrame, kind: TableKind) -> Any:
    """Return a polars table as a table of this kind."""
    if kind == "pyarrow":
        return table.to_arrow(compat_level=pl.CompatLevel.oldest())
    if kind == "pandas":
        from fairops.warehouse.sources.pandas import to_pandas

        return to_pandas(table)
    return table.lazy() if kind == "lazy" else table


def _list_index_levels(frame: Any) -> list[Hashable]:
    """Return the names of the levels of a pandas index that can stand for a column."""
    return [name for name in frame.index.names if name is not None and name not in frame.columns]


def _get_pandas_column(frame: Any, position: int) -> Any:
    """Return a column or a level of the index, by its position in `list_columns`."""
    if position < frame.shape[1]:
        return frame.iloc[:, position]
    return frame.index.get_level_values(_list_index_levels(frame)[position - frame.shape[1]]).to_series()
