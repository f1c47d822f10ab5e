"""Folders that say that the files beside them are a table, of which only a log knows the live ones."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from fairops.errors import Refused
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.storage import Parts, Storage

ICEBERG_METADATA = re.compile(r"(?:v(\d+)|(\d+)-.+?)(\.gz)?\.metadata\.json(\.gz)?")


@dataclass(frozen=True)
class TableFormat:
    title: str
    folder: str  # the marking folder, at the top of the table
    file: str = ".+"  # a pattern of what that folder must hold

    def is_marked_by(self, parts: Parts) -> int | None:
        """Return how many of a path's parts lead to the table, if the path lies in the marking folder."""
        inside = (at for at in range(len(parts) - 1) if parts[at] == self.folder)
        return next((at for at in inside if re.fullmatch(self.file, parts[at + 1])), None)


DELTA = TableFormat("a Delta table", "_delta_log")
ICEBERG = TableFormat("an Iceberg table", "metadata", ICEBERG_METADATA.pattern)
# A table can carry a second format's metadata, made from the first's. So the native ones come first.
TABLE_FORMATS = (
    TableFormat("a Hudi table", ".hoodie"),
    TableFormat("a Paimon table", "snapshot", r"snapshot-\d+"),
    TableFormat("the sink of a Spark stream", "_spark_metadata"),
    DELTA,
    ICEBERG,
)


def find_table(storage: Storage, folders: Sequence[str]) -> tuple[str, TableFormat] | None:
    """Return the first of these folders that is the top of a table, and its format."""

    def is_table(candidate: tuple[str, TableFormat]) -> bool:
        folder, kind = candidate
        try:
            inside = storage.walk(f"{folder}/{kind.folder}", lambda parts: False)
            return any(re.fullmatch(kind.file, entry.parts[0]) for entry in inside)
        except (Refused, PermissionError):  # access is often granted to the source's own folder alone
            return False

    candidates = [(folder, kind) for folder in folders for kind in TABLE_FORMATS]
    if "://" in folders[0]:
        with ThreadPoolExecutor(16) as pool:
            found = list(pool.map(is_table, candidates))
    else:
        found = list(map(is_table, candidates))
    return candidates[found.index(True)] if any(found) else None


def folder_and_those_above(path: str) -> list[str]:
    scheme, separator, rest = path.rpartition("://")
    names = rest.split("/")
    return [scheme + separator + "/".join(names[:end]) for end in range(len(names), 0, -1)]


def not_plain_files(request: Request, folder: str, kind: TableFormat) -> Refused:
    if kind in (DELTA, ICEBERG):
        return Refused(
            "inside_a_table",
            f"{request.name} reaches into {kind.title}, whose files include rows that were deleted or replaced.",
            f'Set {request.setting("source")} to the table\'s own folder, "{folder}". '
            "Choose its rows with a date column and with where, in place of the path.",
        )
    return Refused(
        "unsupported_format",
        f"{request.name} is or reaches into {kind.title}, whose files include rows that are not live. "
        "fairops does not read that format.",
        'Export the rows to plain Parquet, or read the table through [spark], with source = "spark" and a query.',
    )
