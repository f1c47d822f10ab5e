"""Opens the warehouse that [deliver] names."""

import re
from pathlib import Path

from fairops.buckets import is_bucket
from fairops.config.secrets import expand_variables, mask_passwords
from fairops.config.settings import DeliverSettings
from fairops.errors import Refused, build_missing_extra_error
from fairops.warehouse.targets.target import Target

# Each would otherwise be taken for the name of a folder to create, and the first may hold a password.
_NOT_A_FOLDER = re.compile(r"(?i)\b(host|dbname|password|server)\s*=|^jdbc:|\.(sqlite3?|csv|parquet|xlsx)$")


def open_target(settings: DeliverSettings, folder: Path, read_only: bool = False) -> Target:
    """Return the target, connected. A relative path starts at `folder`."""
    location, name = expand_variables(settings.target), mask_passwords(settings.target)
    # Each is imported only if it is used, because their libraries are optional.
    if location.startswith(("postgresql://", "postgres://")):
        from fairops.warehouse.targets.postgres import PostgresTarget

        return PostgresTarget(location, name)
    location = location.removeprefix("file://")
    is_local, is_database = "://" not in location, location.lower().endswith((".duckdb", ".ddb", ".db"))
    if _NOT_A_FOLDER.search(location) or not (is_local or (is_bucket(location) and not is_database)):
        remedy = "Use postgresql://..., a .duckdb file on disk, or for Delta tables a folder, s3://, gs:// or az://."
        raise Refused("bad_config", f"deliver.target cannot be {name}.", remedy)
    if is_local:
        location = str(folder / Path(location).expanduser())
    if is_database:
        from fairops.warehouse.targets.duckdb_file import DuckDBTarget

        return DuckDBTarget(Path(location), name, read_only)
    try:
        from fairops.warehouse.targets.delta import DeltaTarget
    except ImportError:
        raise build_missing_extra_error("delta", f"{name} is a place for Delta tables, and delivering those") from None
    return DeltaTarget(location, name, {key: expand_variables(value) for key, value in settings.options.items()})
