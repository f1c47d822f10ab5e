"""Reads and appends to the store's numbered log.

A job writes its data files first. Creating the next entry is what commits them.
"""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import TypeVar, get_args

from fairops.errors import FairopsError, Refused
from fairops.store.entries import AnyEntry, Entry, Monitored, Published, Renamed
from fairops.store.files import Files
from fairops.store.state import State

FORMAT = 2
_INDEX = "log/index.jsonl"  # the entries so far in one file, to spare a request for each
_INDEX_EVERY = 32

NewEntry = TypeVar("NewEntry", bound=Entry)


class Log:
    """The log of one store. Each entry is a file, and holds the digest of the entry before it."""

    def __init__(self, files: Files, project: str) -> None:
        self._files = files
        self._project = project
        self._lines: list[bytes] = []
        self._state = State()
        self._was_read = False
        self.has_appended = False

    def get_state(self) -> State:
        """Return what the log adds up to. It is read on first use, and after that only by `append` and `refresh`.

        A job therefore works on one state of the store, whatever other jobs commit meanwhile, until it commits itself.
        """
        return self._state if self._was_read else self.refresh()

    def refresh(self) -> State:
        """Read the entries that other jobs have committed since the last reading, and return the state."""
        if not self._lines:
            for indexed in (self._files.read(_INDEX) or b"").splitlines(keepends=True):
                self._add_line(indexed)
        while line := self._read_next_line():
            self._add_line(line)
        self._was_read = True
        return self._state

    def append(self, build_entry: Callable[[State], NewEntry | None]) -> NewEntry | None:
        """Commit and return the entry that `build_entry` makes from the newest state.

        If another writer takes the entry's number first, the state is refreshed and `build_entry` is called again. If
        it returns None, nothing is committed.
        """
        while (entry := build_entry(self.refresh())) is not None:
            if self._state.project not in (None, self._project) and not isinstance(entry, Renamed):
                raise build_other_project_error(self._state.project, self._project)
            number = len(self._lines) + 1
            envelope = {
                "format": FORMAT,
                "number": number,
                "previous": self._hash_last_entry(),
                "project": self._project,
            }
            line = json.dumps(envelope | entry.as_dict(), ensure_ascii=False).encode() + b"\n"
            if self._files.create(build_entry_key(number), line):
                self._add_line(line)
                self.has_appended = True
                if number % _INDEX_EVERY == 0:
                    with suppress(OSError, FairopsError):  # the entry is committed; the index is only a shortcut
                        self._files.write(_INDEX, b"".join(self._lines))
                break
        return entry

    def add(self, entry: Entry) -> None:
        """Commit an entry that does not depend on what other jobs have committed."""
        self.append(lambda state: entry)

    def hash_entry(self, number: int) -> str | None:
        """Return the digest of an entry that has been read, or None if there is no entry with this number."""
        return sha256(self._lines[number - 1]).hexdigest() if 1 <= number <= len(self._lines) else None

    def find_altered_entries(self) -> list[str]:
        """Return the keys of the entries whose own file differs from what the chain of digests says."""
        self.get_state()  # reads the log, if that has not happened yet
        keys = map(build_entry_key, range(1, len(self._lines) + 1))
        return [key for key, line in zip(keys, self._lines, strict=True) if self._files.read(key) != line]

    def _read_next_line(self) -> bytes | None:
        """Return the first entry that has not been read yet, or None at the end of the log. Refuse a gap."""
        key = build_entry_key(len(self._lines) + 1)
        line = self._files.read(key)
        if line is None and self._files.read(build_entry_key(len(self._lines) + 2)) is not None:
            # Either two entries landed just now, or one is gone.
            line = self._files.read(key)
            if line is None:
                raise build_damaged_error(key, "is missing")
        return line

    def _hash_last_entry(self) -> str | None:
        """Return the digest of the last entry, which the next one must name. Return None if the log is empty."""
        return self.hash_entry(len(self._lines))

    def _add_line(self, line: bytes) -> None:
        """Parse an entry, check that it follows from the one before it, and add it to the state."""
        key = build_entry_key(len(self._lines) + 1)
        try:
            fields = json.loads(line)
            entry_format = fields.pop("format")
            refuse_newer_format(key, entry_format)
            project = fields.pop("project", None)
            follows = (fields.pop("number"), fields.pop("previous")) == (len(self._lines) + 1, self._hash_last_entry())
            entry = _get_entry_classes()[fields["kind"]].model_validate(fields)
        except (ValueError, KeyError):
            raise build_damaged_error(key, "cannot be read") from None
        if not follows:
            raise build_damaged_error(key, "does not follow from the entry before it")
        self._lines.append(line)
        self._state.project = project or self._state.project
        if entry_format == 1 and isinstance(entry, Published | Monitored):
            self._state.needs_migration = True
        self._state.add(entry)


@cache
def _get_entry_classes() -> dict[str, type[AnyEntry]]:
    """Return the class of each kind of entry, by the name in its `kind` field."""
    return {kind.model_fields["kind"].default: kind for kind in get_args(AnyEntry)}


def build_entry_key(number: int) -> str:
    """Return the key of an entry's file. Entries are numbered from 1."""
    return f"log/{number:08}.json"


def build_other_project_error(owner: str | None, name: str) -> Refused:
    """Return the error for a configuration that points at another project's store."""
    return Refused(
        "other_project",
        f"This store belongs to the project {owner!r}, and the configuration is named {name!r}.",
        "Give each project a store of its own, with the setting store. "
        f"If this is that project under a new name, run `fairops rename --from {shlex.quote(str(owner))}`.",
    )


def build_damaged_error(key: str, how: str) -> Refused:
    """Return the error for a damaged file of the store. `how` ends the sentence, as in "is missing"."""
    return Refused("store_damaged", f"The store's {key} {how}.", "Restore it from a backup, then run `fairops verify`.")


def refuse_newer_format(key: str, found: int) -> None:
    """Refuse a file whose format is newer than this release can read."""
    if found > FORMAT:
        raise Refused(
            "newer_format",
            f"The store's {key} has format {found}, and this release reads up to {FORMAT}.",
            "Upgrade fairops.",
        )
