"""Converts between pandas and polars. Types that only pandas has become the values that they stand for."""

import pandas as pd
import polars as pl
import pyarrow as pa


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
