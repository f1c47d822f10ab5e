"""Naming a file's format, and taking it out of its compression."""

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
    path: str
    name: str
    format: str  # parquet, csv or workbook
    member: Parts = ()  # its path inside an archive


def has_data_suffix(name: str) -> bool:
    return name.lower().endswith(_DATA)


def unpack(path: str, name: str, request: Request, scratch: Scratch) -> Iterator[Unpacked]:
    """Yield the file, or the files packed in it, each with its format. Other formats are refused by name."""
    suffix = _suffix(name)
    # A URL is left for Spark, whose executors read it as Parquet.
    if "://" in path or (suffix in _PARQUET and request.settings.format in (None, "parquet")):
        yield Unpacked(path, name, "parquet")
        return
    kind = filetype.guess_extension(_head(path))
    is_workbook = suffix in _WORKBOOKS or request.settings.format == "workbook"
    if f".{kind}" not in _COMPRESSED and (kind != "zip" or is_workbook):
        yield Unpacked(path, name, _format_of(path, name, suffix, request))
        return
    for member, copy in _extract(path, name, kind, request, scratch):
        shown = f"{name} ({member})" if member else name
        found = _format_of(str(copy), shown, _suffix(member or Path(name).stem), request)
        yield Unpacked(str(copy), shown, found, _parts(member or ""))


def is_sqlite(path: str) -> bool:
    return bool(filetype.guess_extension(_head(path)) == "sqlite")


def sqlite_needs_driver(request: Request, name: str) -> Refused:
    remedy = f'Set {request.setting("driver")} to "sqlite", and name its table with {request.setting("table")}.'
    return Refused("unsupported_format", f"{name} is an SQLite database.", remedy)


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _head(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(_HEAD)


def _format_of(path: str, name: str, suffix: str, request: Request) -> str:
    if request.settings.format:
        return request.settings.format
    head = _head(path)
    # Signatures are short, and text such as BMI,age would pass for a bitmap.
    kind = filetype.guess_extension(head) if b"\0" in head else None
    if head.startswith(b"PAR1"):
        return "parquet"
    if f".{kind}" in _WORKBOOKS or (suffix in _WORKBOOKS and b"\0" in head):
        return "workbook"
    if kind == "sqlite":
        raise sqlite_needs_driver(request, name)
    if title := _other_title(suffix, head, kind):
        raise _other_format(name, title)
    return "csv"


def _other_title(suffix: str, head: bytes, found: str | None) -> str | None:
    if title := next((title for title, suffixes in _OTHER_SUFFIXES.items() if suffix in suffixes), None):
        return title
    if head.lstrip().startswith((b'{"', b"[{")):
        return "a JSON file"
    if b"\0" not in head:
        return None
    by_start = next((title for start, title in _OTHER_STARTS.items() if head.startswith(start)), None)
    return by_start or (f"a file of type {found}" if found else None)


def _extract(
    path: str, name: str, kind: str | None, request: Request, scratch: Scratch
) -> list[tuple[str | None, Path]]:
    """Return each member's name and a copy of it. A compressed file has one member, with no name."""
    from xopen import xopen

    copies: list[tuple[str | None, Path]] = []
    try:
        if kind != "zip":
            # Under a name with no suffix, xopen goes by the contents, as we did.
            (unnamed := scratch("")).symlink_to(path)
            with xopen(unnamed, "rb", threads=0) as packed, (copy := scratch("")).open("wb") as plain:
                shutil.copyfileobj(packed, plain, 1 << 20)
            return [(None, copy)]
        with zipfile.ZipFile(path) as archive:
            for member in _data_members(archive, name, request):
                with archive.open(member) as packed, (copy := scratch("")).open("wb") as plain:
                    shutil.copyfileobj(packed, plain, 1 << 20)
                copies.append((member, copy))
    except Exception as error:  # each codec has errors of its own
        if isinstance(error, FairopsError) or (isinstance(error, OSError) and error.errno):
            raise
        cause = "is locked with a password" if "password" in str(error) else f"is not a whole {kind} file"
        raise Refused("bad_file", f"{name} {cause}.", "Deliver it again, whole and with no password.") from None
    return copies


def _data_members(archive: zipfile.ZipFile, name: str, request: Request) -> list[str]:
    """An archive is held to the rules of a folder."""
    if any("_temporary" in _parts(member) for member in archive.namelist()):
        raise _packed_too_soon(name, "a _temporary folder")
    paths = {member: _parts(member) for member in archive.namelist() if not member.endswith(("/", "\\"))}
    for kind in TABLE_FORMATS:
        if any(kind.is_marked_by(parts) is not None for parts in paths.values()):
            message = f"{name} holds {kind.title}, whose files include rows that were deleted or replaced."
            raise Refused("inside_a_table", message, f"Unpack it, and set {request.setting('source')} to its folder.")
    members = sorted(member for member, parts in paths.items() if not any(map(is_hidden, parts)))
    if any(map(has_data_suffix, members)) and (odd := [each for each in members if not has_data_suffix(each)]):
        message = f"{name} holds files of more than one kind, such as {odd[0]}."
        raise Refused("mixed_files", message, "Pack it again without the others, or unpack it and name the right ones.")
    is_finished = any(parts[-1] == "_SUCCESS" for parts in paths.values())
    if empty := [each for each in members if not archive.getinfo(each).file_size and not is_finished]:
        raise _packed_too_soon(name, f"the empty file {empty[0]}")
    return members


def _parts(member: str) -> Parts:
    """Some archivers on Windows write its backslash between folders."""
    return PurePosixPath(member.replace("\\", "/")).parts


def _packed_too_soon(name: str, sign: str) -> TryLater:
    return TryLater(
        "source_incomplete",
        f"{name} was packed while its files were still being written: it holds {sign}.",
        "Nothing was published. Pack it again once their writer has finished.",
    )


def _other_format(name: str, title: str) -> Refused:
    return Refused(
        "unsupported_format",
        f"{name} is {title}, which fairops does not read.",
        "Save it as Parquet or CSV. If it is not meant to be read, "
        "end the path with a pattern such as **/*.parquet or **/*.csv.",
    )
