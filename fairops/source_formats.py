"""The names of the formats that a source can have, apart from the settings so that `--help` need not load those."""

from typing import Literal

SourceFormat = Literal["parquet", "csv", "workbook", "delta", "iceberg", "duckdb"]
