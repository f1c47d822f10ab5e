"""The numbered log. Data is written first; creating the next entry is what commits it."""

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

New = TypeVar("New", bound=Entry)


class Log:
    def __init__(self, files: Files, project: str) -> None:
        self._files = files
        self._project = project
        self._lines: list[bytes] = []
        self._state = State()
        self._was_read = False

    def state(self) -> State:
        """Return what the log adds up to. It is read on first use, and after that only by `append` and `refresh`.

        A job therefore works on one state of the store, whatever other jobs commit meanwhile, until it commits itself.
        """
        return self._state if self._was_read else self.refresh()

    def refresh(self) -> State:
        """Read the entries that other jobs have committed since the last reading, and return the state."""
        if not self._lines:
            for indexed in (self._files.read(_INDEX) or b"").splitlines(keepends=True):
                self._take(indexed)
        while line := self._next_line():
            self._take(line)
        self._was_read = True
        return self._state

    def append(self, entry_for: Callable[[State], New | None]) -> New | None:
        """Commit what `entry_for` makes of the newest state, asking again whenever another writer wins."""
        while (entry := entry_for(self.refresh())) is not None:
            if self._state.project not in (None, self._project) and not isinstance(entry, Renamed):
                raise other_project(self._state.project, self._project)
            number = len(self._lines) + 1
            envelope = {"format": FORMAT, "number": number, "previous": self._head(), "project": self._project}
            line = json.dumps(envelope | entry.as_dict(), ensure_ascii=False).encode() + b"\n"
            if self._files.create(entry_key(number), line):
                self._take(line)
                if number % _INDEX_EVERY == 0:
                    with suppress(OSError, FairopsError):  # the entry is committed; the index is only a shortcut
                        self._files.write(_INDEX, b"".join(self._lines))
                break
        return entry

    def add(self, entry: Entry) -> None:
        """Commit an entry that is right whatever else has happened."""
        self.append(lambda state: entry)

    def altered_entries(self) -> list[str]:
        """Keys of the entries whose own file is not what the chain of digests says."""
        self.state()
        keys = map(entry_key, range(1, len(self._lines) + 1))
        return [key for key, line in zip(keys, self._lines, strict=True) if self._files.read(key) != line]

    def _next_line(self) -> bytes | None:
        key = entry_key(len(self._lines) + 1)
        line = self._files.read(key)
        if line is None and self._files.read(entry_key(len(self._lines) + 2)) is not None:
            # Either two entries landed just now, or one is gone.
            line = self._files.read(key)
            if line is None:
                raise damaged(key, "is missing")
        return line

    def _head(self) -> str | None:
        return sha256(self._lines[-1]).hexdigest() if self._lines else None

    def _take(self, line: bytes) -> None:
        key = entry_key(len(self._lines) + 1)
        try:
            fields = json.loads(line)
            refuse_newer_format(key, written_in := fields.pop("format"))
            project = fields.pop("project", None)
            follows = (fields.pop("number"), fields.pop("previous")) == (len(self._lines) + 1, self._head())
            entry = _kinds()[fields["kind"]].model_validate(fields)
        except (ValueError, KeyError):
            raise damaged(key, "cannot be read") from None
        if not follows:
            raise damaged(key, "does not follow from the entry before it")
        self._lines.append(line)
        self._state.project = project or self._state.project
        self._state.needs_migration |= written_in == 1 and isinstance(entry, Published | Monitored)
        self._state.add(entry)


@cache
def _kinds() -> dict[str, type[AnyEntry]]:
    return {kind.model_fields["kind"].default: kind for kind in get_args(AnyEntry)}


def entry_key(number: int) -> str:
    return f"log/{number:08}.json"


def other_project(owner: str | None, name: str) -> Refused:
    return Refused(
        "other_project",
        f"This store belongs to the project {owner!r}, and the configuration is named {name!r}.",
        "Give each project a store of its own, with the setting store. "
        f"If this is that project under a new name, run `fairops rename --from {shlex.quote(str(owner))}`.",
    )


def damaged(key: str, how: str) -> Refused:
    return Refused("store_damaged", f"The store's {key} {how}.", "Restore it from a backup, then run `fairops verify`.")


def refuse_newer_format(key: str, found: int) -> None:
    if found > FORMAT:
        raise Refused(
            "newer_format",
            f"The store's {key} has format {found}, and this release reads up to {FORMAT}.",
            "Upgrade fairops.",
        )
