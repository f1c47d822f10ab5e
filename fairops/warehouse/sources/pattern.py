"""A source's path as a pattern: the same wildcards and the same {date} on a disk and in a bucket."""

import datetime as dt
import glob
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from fairops.warehouse.sources.storage import Parts

_ANY_DATE = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


@dataclass(frozen=True)
class Pattern:
    """`root`, then `fixed` names, then `wild` ones. A folder that matches is read whole.

    The root ends before the first wildcard or {date}. Only folders below it give partition values.
    """

    root: str
    fixed: Parts
    wild: Parts
    shown_root: str  # the root as the user wrote it
    dated: bool  # whether the path holds {date}
    night: dt.date | None

    @classmethod
    def of(cls, location: str, folder: Path, night: dt.date | None, literally: bool = False) -> "Pattern":
        """With `literally`, characters such as [ and ? are only characters."""

        def is_wild(part: str) -> bool:
            return "{date}" in part or (glob.has_magic(part) and not literally)

        if "://" in location:
            scheme, _, path = location.partition("://")
            host, *names = path.split("/")
            top, parts = f"{scheme}://{host}", [name for name in names if name]
        else:
            written = Path(location).expanduser()
            top, parts = written.anchor, list(written.parts[bool(written.anchor) :])
        cut = next((index for index, part in enumerate(parts) if is_wild(part)), len(parts))
        if "://" in location:
            root = shown_root = "/".join([top, *parts[:cut]])
        else:
            shown_root = str(Path(top, *parts[:cut]))
            root = str(folder / shown_root)
        below = [part.replace("{date}", str(night)) if night else part for part in parts[cut:]]
        cut = next((index for index, part in enumerate(below) if is_wild(part)), len(below))
        return cls(root, tuple(below[:cut]), tuple(below[cut:]), shown_root, "{date}" in location, night)

    @property
    def start(self) -> str:
        """The deepest path that all matches share."""
        return "/".join([self.root, *self.fixed])

    def name_of(self, parts: Parts) -> str:
        """Return the path of something below `start` as the user would write it."""
        return "/".join([self.shown_root, *self.fixed, *parts]).removeprefix("./")

    def matches(self, parts: Parts) -> bool:
        return _matches(self.wild, parts, as_far_as_it_goes=False)

    def leads_to_matches(self, folder: Parts) -> bool:
        return _matches(self.wild, folder, as_far_as_it_goes=True)

    def day_of(self, parts: Parts) -> dt.date | None:
        """Return the date that {date} stands for in a matching path."""
        if not self.dated or self.night:
            return self.night if self.dated else None
        for day in dates_in("/".join(parts)):
            if replace(self, wild=tuple(part.replace("{date}", str(day)) for part in self.wild)).matches(parts):
                return day
        return None


def dates_in(text: str) -> Iterator[dt.date]:
    for found in re.findall(_ANY_DATE, text):
        with suppress(ValueError):
            yield dt.date.fromisoformat(found)


def _matches(wild: Parts, parts: Parts, as_far_as_it_goes: bool) -> bool:
    if not parts:
        return as_far_as_it_goes or all(part == "**" for part in wild)
    if not wild:
        return not any(map(is_hidden, parts))
    if wild[0] == "**":
        stays = not is_hidden(parts[0]) and _matches(wild, parts[1:], as_far_as_it_goes)
        return stays or _matches(wild[1:], parts, as_far_as_it_goes)
    if is_hidden(parts[0]) and parts[0][0] != wild[0][0]:
        return False
    return fnmatchcase(parts[0], wild[0].replace("{date}", _ANY_DATE)) and _matches(
        wild[1:], parts[1:], as_far_as_it_goes
    )


def is_hidden(name: str) -> bool:
    """Spark's rule, under which _date=... is a partition. ~$ marks the lock of an open workbook."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)
