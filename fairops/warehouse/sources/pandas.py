"""Converts between pandas and polars. Types that only pandas has become the values that they stand for."""

from collections.abc import Sequence

import pandas as pd
import polars as pl
import pyarrow as pa

from fairops.warehouse.columns.names import find_position


def from_pandas(frame: pd.DataFrame, wanted: Sequence[str], source: str) -> pl.DataFrame:
    """Return the wanted columns, which may be levels of the index. Others may hold anything, and come empty."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [str(name) for name in (*frame.columns, *levels)]
    columns = {name: pl.repeat(None, len(frame), eager=True) for name in names}
    for position in {find_position(name, names, source) for name in wanted} - {None}:
        assert position is not None
        if position < frame.shape[1]:
            values = frame.iloc[:, position]
        else:
            values = frame.index.get_level_values(levels[position - frame.shape[1]]).to_series()
        columns[names[position]] = convert_column(values)
    return pl.DataFrame(columns)


def to_pandas(table: pl.DataFrame) -> pd.DataFrame:
    """Return a polars table as a pandas one, with nullable booleans: among objects, a null would pass for False."""
    return table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get, use_threads=False)


def convert_column(values: pd.Series) -> pl.Series:
    """Return a pandas column as a polars one, and as text if Arrow has no plain type for it."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = pl.Series(values.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None)
        return convert_column(values.cat.categories.to_series()).gather(codes)
    if not isinstance(values.dtype, pd.IntervalDtype | pd.PeriodDtype):
        try:
            array = pa.array(values, from_pandas=True)
            if not isinstance(array.type, pa.BaseExtensionType):
                return pl.Series(array)
        except (pa.ArrowException, OverflowError):
            pass
    # Intervals, periods, UUIDs, and objects of mixed types are read as they print, as they would be from a CSV file.
    return pl.Series(
        pa.array(values.astype(object).map(str).where(values.notna(), None), pa.string(), from_pandas=True)
    )
