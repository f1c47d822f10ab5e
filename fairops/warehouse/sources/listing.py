"""Lists the files of a source, and tells whether their writer has finished."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath
from urllib.parse import unquote

from fairops.errors import TryLater
from fairops.warehouse.sources.formats import has_data_suffix
from fairops.warehouse.sources.markers import TABLE_FORMATS, build_table_format_error, list_folder_and_parents
from fairops.warehouse.sources.pattern import Pattern
from fairops.warehouse.sources.request import NoRows, Request
from fairops.warehouse.sources.storage import ListedPath, Parts, Storage

_UNFINISHED_FOLDER = re.compile(r"_temporary|\.spark-staging-.*")
_UNFINISHED_FILE = re.compile(r".*\.(_COPYING_|tmp|part|partial|filepart|crdownload|inprogress)")
# Athena's and Redshift's lists of what they wrote, checksums, and the folder markers of Hadoop and of desktops.
_SIDE_FILE = re.compile(r".*(\.metadata|manifest|-manifest\.csv|\.crc|_\$folder\$)|Thumbs\.db|desktop\.ini")
_REDSHIFT_PART = re.compile(r".*\d{4}_part_\d+")
_MARKING_FOLDERS = {kind.folder for kind in TABLE_FORMATS}


@dataclass(frozen=True)
class File:
    """One of a source's data files, with what its path says about its rows."""

    entry: ListedPath
    name: str  # as the user would write it
    partitions: tuple[tuple[str, str | None], ...]  # from folders such as race=Asian
    day: dt.date | None  # what {date} matched


def list_files(storage: Storage, pattern: Pattern, request: Request) -> list[File]:
    """Return a source's data files in order of name. Raises NoRows if it has none, and TryLater if more are coming."""

    def enter(folder: Parts) -> bool:
        return pattern.leads_to_matches(folder) or folder[-1] in _MARKING_FOLDERS

    entries = sorted(storage.walk(pattern.start, enter), key=lambda entry: entry.parts)
    if entries or pattern.wild:
        folders = {entry.parts[:end] for entry in entries for end in range(len(entry.parts))}
        # In a bucket, an object can stand for a folder.
        files = [entry for entry in entries if not entry.is_folder and entry.parts not in folders]
        folders |= {entry.parts for entry in entries if entry.is_folder}
        matching = [entry for entry in files if _is_wanted(pattern, entry.parts, request)]
        matching = _without_table_definitions(matching)
        _refuse_tables_below(pattern, entries, matching, request)
        _require_no_unfinished_folders(storage, pattern, folders, request)
        _require_no_unfinished_files(pattern, files, matching, request)
    else:
        single = storage.find(pattern.start)
        matching = [single] if single else []
    # A link such as latest/ leads to files that are listed under their own names too.
    found = [_build_file(pattern, entry) for entry in matching if entry.size]
    distinct = {file.entry.path: file for file in sorted(found, key=lambda file: len(file.partitions))}
    if not distinct:
        start = "" if "://" in pattern.root else f" A relative path starts at {request.folder}."
        cause = "is empty" if matching else "matches no file"
        raise NoRows("no_rows", f"{request.name} {cause}.", f"Check {request.setting('source')}.{start}")
    return sorted(distinct.values(), key=lambda file: file.name)


def anything_matches(storage: Storage, pattern: Pattern) -> bool:
    """Return whether a marker such as _SUCCESS is there. It may be empty."""
    if pattern.wild:
        return any(pattern.matches(entry.parts) for entry in storage.walk(pattern.start, pattern.leads_to_matches))
    return bool(storage.find(pattern.start)) or storage.is_folder(pattern.start)


def parse_partitions(path: Parts) -> dict[str, str | None]:
    """Return the columns and values that folders such as race=Asian give in a file's path."""
    folders = [part.split("=", 1) for part in path[:-1] if "=" in part]
    return {unquote(key): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, text in folders}


def _without_table_definitions(entries: Sequence[ListedPath]) -> list[ListedPath]:
    """Return the entries without the t.sql that mysqldump --tab writes beside the rows in t.txt."""
    definitions = {f"{entry.path.removesuffix('.txt')}.sql" for entry in entries if entry.path.endswith(".txt")}
    return [entry for entry in entries if entry.path not in definitions]


def _build_file(pattern: Pattern, entry: ListedPath) -> File:
    partitions = parse_partitions((*pattern.fixed, *entry.parts))
    return File(entry, pattern.format_path(entry.parts), tuple(partitions.items()), pattern.find_day(entry.parts))


def _is_wanted(pattern: Pattern, parts: Parts, request: Request) -> bool:
    """Return whether a path matches the pattern, is no side file, and has a requested date if it needs one."""
    if not pattern.matches(parts) or _SIDE_FILE.fullmatch(parts[-1]):
        return False
    day = pattern.find_day(parts)
    return day in request.path_dates if day else not pattern.dated


def _refuse_tables_below(
    pattern: Pattern, entries: Sequence[ListedPath], matching: Sequence[ListedPath], request: Request
) -> None:
    """Refuse a pattern that matches files inside a table, such as a Delta table, that lies below its start."""
    marking = [entry for entry in entries if _MARKING_FOLDERS.intersection(entry.parts)]
    if not marking:
        return
    holding_matches = {entry.parts[:end] for entry in matching for end in range(len(entry.parts))}
    for kind in TABLE_FORMATS:
        for entry in marking:
            depth = kind.find_table_depth(entry.parts)
            if depth is not None and entry.parts[:depth] in holding_matches:
                raise build_table_format_error(request, pattern.format_path(entry.parts[:depth]), kind)


def _require_no_unfinished_folders(storage: Storage, pattern: Pattern, folders: set[Parts], request: Request) -> None:
    """Raise TryLater if a writer's temporary folder lies among the source's folders or above its partitions."""
    for folder in sorted(folders - {()}):
        if _UNFINISHED_FOLDER.fullmatch(folder[-1]) and pattern.leads_to_matches(folder[:-1]):
            raise _build_incomplete_error(request, f"{pattern.format_path(folder)} is there")
    # Spark keeps a partitioned write in the top folder of its output, above the partitions.
    above = list_folder_and_parents(pattern.start)
    for partition, parent in pairwise(above):
        if "=" not in partition.rpartition("/")[2]:
            break
        if any(storage.walk(f"{parent}/_temporary", lambda parts: False)):
            raise _build_incomplete_error(request, "a _temporary folder lies above its partitions")


def _require_no_unfinished_files(
    pattern: Pattern, files: Sequence[ListedPath], matching: Sequence[ListedPath], request: Request
) -> None:
    """Raise TryLater if a marker, a temporary name or an empty part shows that files are still being written."""
    present = {entry.parts for entry in files}
    folders = {entry.parts[:-1] for entry in matching}
    for *folder, name in sorted(present):
        # Databricks writes its parts in place, between these two markers.
        committed = (*folder, name.replace("_started_", "_committed_"))
        if name.startswith("_started_") and tuple(folder) in folders and committed not in present:
            raise _build_incomplete_error(request, f"{pattern.format_path((*folder, name))} has no _committed_ file")
        if _UNFINISHED_FILE.fullmatch(name) and _is_wanted(pattern, (*folder, name.rpartition(".")[0]), request):
            raise _build_incomplete_error(request, f"{pattern.format_path((*folder, name))} is there")
    suffixes = {PurePosixPath(entry.parts[-1]).suffix for entry in matching if entry.size}
    if not suffixes:
        return
    for entry in matching:
        if not entry.size and _should_hold_rows(entry.parts, suffixes, present):
            raise _build_incomplete_error(request, f"{pattern.format_path(entry.parts)} is empty")


def _should_hold_rows(parts: Parts, suffixes: set[str], present: set[Parts]) -> bool:
    """Return whether an empty file is a part that has yet to be filled, and not a marker such as READY."""
    name = parts[-1]
    suffix = PurePosixPath(name).suffix
    # Spark and Redshift leave a part of text empty when it has no rows.
    spark_finished = any((*parts[:end], "_SUCCESS") in present for end in range(len(parts)))
    if (spark_finished and name.startswith("part-") and suffix == ".csv") or _REDSHIFT_PART.fullmatch(name):
        return False
    if suffix:
        return suffix in suffixes or (has_data_suffix(name) and suffix != ".txt")
    return "" in suffixes and any(character.isdigit() for character in name)


def _build_incomplete_error(request: Request, sign: str) -> TryLater:
    return TryLater(
        "source_incomplete",
        f"{request.name} is still being written: {sign}.",
        "Nothing was published. Run it again once its writer has finished. "
        "If the writer failed, remove what it left and deliver the rows again.",
    )
