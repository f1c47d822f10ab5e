"""Recognizes table formats, such as Delta and Iceberg, by the folder that marks the top of a table.

Such a table must not be read as plain files, because only its log knows which of them are live.
"""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

from fairops.errors import Refused
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.storage import Parts, Storage

ICEBERG_METADATA = re.compile(r"(?:v(\d+)|(\d+)-.+?)(\.gz)?\.metadata\.json(\.gz)?")


@dataclass(frozen=True)
class TableFormat:
    """A table format: the words by which errors name it, and how to recognize its top folder."""

    title: str
    folder: str  # the marking folder, at the top of the table
    file: str = ".+"  # a pattern of what that folder must hold

    def find_table_depth(self, parts: Parts) -> int | None:
        """Return how many of a path's parts lead to the table, if the path lies in the marking folder."""
        for depth, (name, next_name) in enumerate(pairwise(parts)):
            if name == self.folder and re.fullmatch(self.file, next_name):
                return depth
        return None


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


def list_folder_and_parents(path: str) -> list[str]:
    """Return a path or URL followed by each folder above it, nearest first."""
    scheme, separator, rest = path.rpartition("://")
    names = rest.split("/")
    return [scheme + separator + "/".join(names[:end]) for end in range(len(names), 0, -1)]


def build_table_format_error(request: Request, folder: str, kind: TableFormat) -> Refused:
    """Return the error for a path that would read the files of the table at `folder` as plain files."""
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
