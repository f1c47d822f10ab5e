"""Reads the JSON that a table of counts carries in its Parquet metadata."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from fairops.store.log import refuse_newer_format


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the parsed metadata of a file, and refuse one whose format is newer than this release's."""
    with path.open("rb") as file:
        metadata: dict[str, Any] = json.loads(pl.read_parquet_metadata(file)["fairops"])
    refuse_newer_format(path.name, metadata["format"])
    return metadata
