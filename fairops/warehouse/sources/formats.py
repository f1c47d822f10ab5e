"""Detects a file's format, and takes the file out of its compression or archive.

To read a new format of file:

1. Add its name to `SourceFormat` in fairops/source_formats.py.
2. Add its suffixes to `_DATA`. If it is refused today, take it out of `_name_unread_format` and its lists.
3. Recognize it in `_detect_format`.
4. Write a module that converts it to CSV, as workbook.py does, and call that in `FileSnapshot._stage_one`. If the
   original has no header line, lower the `Place` there by one, so that errors name the right line.

A format that is a whole table, with a log or a catalog, is added in snapshots.py instead.
"""

import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import filetype

from fairops.errors import FairopsError, Refused, TryLater
from fairops.warehouse.sources.markers import TABLE_FORMATS
from fairops.warehouse.sources.pattern import is_hidden
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.storage import Parts, Scratch

_PARQUET = (".parquet", ".pq", ".parq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_DATA = (*_PARQUET, *_WORKBOOKS, *_COMPRESSED, ".zip", ".csv", ".tsv", ".txt")
# Formats that are not read, under the words by which an error names them.
_OTHER_SUFFIXES = {
    "a Stata file": (".dta",),
    "a SAS file": (".sas7bdat", ".xpt"),
    "an SPSS file": (".sav", ".zsav", ".por"),
    "an R file": (".rds", ".rda", ".rdata"),
    "a JSON file": (".json", ".jsonl", ".ndjson"),
    "an Avro file": (".avro",),
    "an ORC file": (".orc",),
    "an Arrow file": (".arrow", ".feather", ".ipc"),
    "a pickle": (".pkl", ".pickle"),
    "an HDF5 file": (".h5", ".hdf5"),
    "an Access database": (".mdb", ".accdb"),
    "a Numbers workbook": (".numbers",),
    "an XML or HTML file": (".xml", ".html", ".htm"),
    "a PDF file": (".pdf",),
    "compressed with one of Hadoop's own codecs": (".snappy", ".lzo", ".deflate"),
}
# Warehouses unload these without a suffix, and the filetype library does not know them.
_OTHER_STARTS = {b"Obj\x01": "an Avro file", b"ORC": "an ORC file", b"ARROW1": "an Arrow file"}
_HEAD = 8192  # bytes, as many as filetype looks at


@dataclass(frozen=True)
class Unpacked:
    """A file that is ready to be read: neither compressed nor in an archive, and of a known format."""

    path: str
    name: str
    format: str  # parquet, csv or workbook
    member: Parts = ()  # its path inside an archive


def has_data_suffix(name: str) -> bool:
    """Return whether a file's name ends in the suffix of a format or compression that is read."""
    return name.lower().endswith(_DATA)


def unpack(path: str, name: str, request: Request, scratch: Scratch) -> Iterator[Unpacked]:
    """Yield the file, or the files packed in it, each with its format. Other formats are refused by name."""
    suffix = _get_suffix(name)
    # A URL is left for Spark, whose executors read it as Parquet.
    if "://" in path or (suffix in _PARQUET and request.settings.format in (None, "parquet")):
        yield Unpacked(path, name, "parquet")
        return
    kind = filetype.guess_extension(_read_head(path))
    is_workbook = suffix in _WORKBOOKS or request.settings.format == "workbook"
    if f".{kind}" not in _COMPRESSED and (kind != "zip" or is_workbook):
        yield Unpacked(path, name, _detect_format(path, name, suffix, request))
        return
    for member, copy in _extract(path, name, kind, request, scratch):
        full_name = f"{name} ({member})" if member else name
        found = _detect_format(str(copy), full_name, _get_suffix(member or Path(name).stem), request)
        yield Unpacked(str(copy), full_name, found, _split_member_path(member or ""))


def is_sqlite(path: str) -> bool:
    """Return whether the file's first bytes are those of an SQLite database."""
    return bool(filetype.guess_extension(_read_head(path)) == "sqlite")


def build_sqlite_error(request: Request, name: str) -> Refused:
    """Return the error for an SQLite database that was given as a plain file, with no driver."""
    remedy = f'Set {request.setting("driver")} to "sqlite", and name its table with {request.setting("table")}.'
    return Refused("unsupported_format", f"{name} is an SQLite database.", remedy)


def _get_suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _read_head(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(_HEAD)


def _detect_format(path: str, name: str, suffix: str, request: Request) -> str:
    """Return a file's format, from the `format` setting or else its first bytes and suffix. The default is CSV."""
    if request.settings.format:
        return request.settings.format
    head = _read_head(path)
    # Signatures are short, and text such as BMI,age would pass for a bitmap.
    kind = filetype.guess_extension(head) if b"\0" in head else None
    if head.startswith(b"PAR1"):
        return "parquet"
    if f".{kind}" in _WORKBOOKS or (suffix in _WORKBOOKS and b"\0" in head):
        return "workbook"
    if kind == "sqlite":
        raise build_sqlite_error(request, name)
    if title := _name_unread_format(suffix, head, kind):
        raise _build_unread_format_error(name, title)
    return "csv"


def _name_unread_format(suffix: str, head: bytes, found: str | None) -> str | None:
    """Return words such as "a JSON file" if the file has a format that is not read, and otherwise None.

    `found` is what the filetype library took it for.
    """
    for title, suffixes in _OTHER_SUFFIXES.items():
        if suffix in suffixes:
            return title
    if head.lstrip().startswith((b'{"', b"[{")):
        return "a JSON file"
    if b"\0" not in head:
        return None
    for start, title in _OTHER_STARTS.items():
        if head.startswith(start):
            return title
    return f"a file of type {found}" if found else None


def _extract(
    path: str, name: str, kind: str | None, request: Request, scratch: Scratch
) -> list[tuple[str | None, Path]]:
    """Return each member's name and a copy of it. A compressed file has one member, with no name."""
    from xopen import xopen

    copies: list[tuple[str | None, Path]] = []
    try:
        if kind != "zip":
            # Under a name with no suffix, xopen goes by the contents, as we did.
            unnamed = scratch("")
            unnamed.symlink_to(path)
            copy = scratch("")
            with xopen(unnamed, "rb", threads=0) as packed, copy.open("wb") as plain:
                shutil.copyfileobj(packed, plain, 1 << 20)
            return [(None, copy)]
        with zipfile.ZipFile(path) as archive:
            for member in _list_data_members(archive, name, request):
                copy = scratch("")
                with archive.open(member) as packed, copy.open("wb") as plain:
                    shutil.copyfileobj(packed, plain, 1 << 20)
                copies.append((member, copy))
    except Exception as error:  # each codec has errors of its own
        if isinstance(error, FairopsError) or (isinstance(error, OSError) and error.errno):
            raise
        cause = "is locked with a password" if "password" in str(error) else f"is not a whole {kind} file"
        raise Refused("bad_file", f"{name} {cause}.", "Deliver it again, whole and with no password.") from None
    return copies


def _list_data_members(archive: zipfile.ZipFile, name: str, request: Request) -> list[str]:
    """Return the names of an archive's data files, sorted. An archive is checked by the same rules as a folder."""
    if any("_temporary" in _split_member_path(member) for member in archive.namelist()):
        raise _build_incomplete_error(name, "a _temporary folder")
    paths = {member: _split_member_path(member) for member in archive.namelist() if not member.endswith(("/", "\\"))}
    for kind in TABLE_FORMATS:
        if any(kind.find_table_depth(parts) is not None for parts in paths.values()):
            message = f"{name} holds {kind.title}, whose files include rows that were deleted or replaced."
            raise Refused("inside_a_table", message, f"Unpack it, and set {request.setting('source')} to its folder.")
    members = sorted(member for member, parts in paths.items() if not any(map(is_hidden, parts)))
    odd = [each for each in members if not has_data_suffix(each)]
    if odd and any(map(has_data_suffix, members)):
        message = f"{name} holds files of more than one kind, such as {odd[0]}."
        raise Refused("mixed_files", message, "Pack it again without the others, or unpack it and name the right ones.")
    is_finished = any(parts[-1] == "_SUCCESS" for parts in paths.values())
    if empty := [each for each in members if not archive.getinfo(each).file_size and not is_finished]:
        raise _build_incomplete_error(name, f"the empty file {empty[0]}")
    return members


def _split_member_path(member: str) -> Parts:
    """Split a path inside an archive into its names. Some archivers on Windows write backslashes between them."""
    return PurePosixPath(member.replace("\\", "/")).parts


def _build_incomplete_error(name: str, sign: str) -> TryLater:
    return TryLater(
        "source_incomplete",
        f"{name} was packed while its files were still being written: it holds {sign}.",
        "Nothing was published. Pack it again once their writer has finished.",
    )


def _build_unread_format_error(name: str, title: str) -> Refused:
    return Refused(
        "unsupported_format",
        f"{name} is {title}, which fairops does not read.",
        "Save it as Parquet or CSV. If it is not meant to be read, "
        "end the path with a pattern such as **/*.parquet or **/*.csv.",
    )
