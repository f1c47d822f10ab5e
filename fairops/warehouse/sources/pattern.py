"""Matches a source's path as a pattern, with the same wildcards and the same {date} on a disk and in a bucket."""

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
    """A path split into its `root`, then `fixed` names, then `wild` ones. A folder that matches is read whole.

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
        """Parse a path or URL. A relative path starts at `folder`, and `night`, if given, replaces {date}.

        With `literally`, characters such as [ and ? are only characters.
        """

        def is_wild(part: str) -> bool:
            return "{date}" in part or (glob.has_magic(part) and not literally)

        if "://" in location:
            scheme, _, path = location.partition("://")
            host, *names = path.split("/")
            top = f"{scheme}://{host}"
            parts = [name for name in names if name]
        else:
            written = Path(location).expanduser()
            top = written.anchor
            parts = list(written.parts[1:] if written.anchor else written.parts)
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

    def format_path(self, parts: Parts) -> str:
        """Return the path of something below `start` as the user would write it."""
        return "/".join([self.shown_root, *self.fixed, *parts]).removeprefix("./")

    def matches(self, parts: Parts) -> bool:
        """Return whether a path below `start` matches the pattern."""
        return _matches(self.wild, parts, is_prefix=False)

    def leads_to_matches(self, folder: Parts) -> bool:
        """Return whether a folder below `start` could hold paths that match."""
        return _matches(self.wild, folder, is_prefix=True)

    def find_day(self, parts: Parts) -> dt.date | None:
        """Return the date that {date} stands for in a matching path."""
        if not self.dated:
            return None
        if self.night:
            return self.night
        for day in find_dates("/".join(parts)):
            if replace(self, wild=tuple(part.replace("{date}", str(day)) for part in self.wild)).matches(parts):
                return day
        return None


def find_dates(text: str) -> Iterator[dt.date]:
    """Yield each valid date that is written in the text as YYYY-MM-DD."""
    for found in re.findall(_ANY_DATE, text):
        with suppress(ValueError):
            yield dt.date.fromisoformat(found)


def _matches(wild: Parts, parts: Parts, is_prefix: bool) -> bool:
    """Return whether a path matches the wildcards, or with `is_prefix`, whether a path below it could.

    A hidden name matches only a wildcard that starts with the same character.
    """
    if not parts:
        return is_prefix or all(part == "**" for part in wild)
    if not wild:
        return not any(map(is_hidden, parts))
    if wild[0] == "**":
        stays = not is_hidden(parts[0]) and _matches(wild, parts[1:], is_prefix)
        return stays or _matches(wild[1:], parts, is_prefix)
    if is_hidden(parts[0]) and parts[0][0] != wild[0][0]:
        return False
    first_matches = fnmatchcase(parts[0], wild[0].replace("{date}", _ANY_DATE))
    return first_matches and _matches(wild[1:], parts[1:], is_prefix)


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is hidden, and so holds no data.

    This is Spark's rule, under which _date=... is a partition. ~$ marks the lock of an open workbook.
    """
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)
