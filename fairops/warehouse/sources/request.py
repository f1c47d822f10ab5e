"""Defines what a job asks of a source: which columns, and which dates."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairops.config.secrets import expand_variables, mask_passwords
from fairops.config.settings import Source
from fairops.errors import Refused, TryLater
from fairops.sqltext import identifier


class NoRows(Refused):
    """The source is missing or empty. For a night's batch, that only means it has not arrived."""


@dataclass(frozen=True)
class Window:
    """A range of business dates, both ends included. None leaves an end open, and with both open it is falsy."""

    first: dt.date | None = None
    last: dt.date | None = None

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise Refused("bad_dates", f"--from {self.first} is after --to {self.last}.", "Swap them.")

    def __contains__(self, day: dt.date) -> bool:
        return (self.first or day) <= day <= (self.last or day)

    def __bool__(self) -> bool:
        return bool(self.first or self.last)


@dataclass(frozen=True)
class Request:
    """A source to open, and the columns and dates that are needed of it."""

    section: str
    settings: Source
    folder: Path  # where relative paths start
    timezone: str
    wanted: Mapping[str, str] = field(default_factory=dict)  # each setting that names a column, and that name
    optional: Sequence[str] = ()
    every_column: bool = False
    # Columns that the same job may ask for later. A query that can only be run once must bring them along.
    wanted_later: Sequence[str] = ()
    # A source may leave out rows whose `date_column` is outside `dates`. Rows with no date always come.
    date_column: str | None = None
    dates: Window = field(default_factory=Window)
    path_dates: Window = field(default_factory=Window)  # picks the files of a path that holds {date}
    night: dt.date | None = None  # stands in for {date}

    @property
    def name(self) -> str:
        """The source as it may be printed and stored."""
        name = mask_passwords(self.settings.source or "")
        if self.settings.table:
            name += f" ({self.settings.table})"
        return self._fill_in_date(name)

    @property
    def location(self) -> str:
        """The source with its variables filled in, which may hold a password."""
        return expand_variables(self.settings.source or "")

    @property
    def column_names(self) -> list[str]:
        """The wanted and the optional columns, each once."""
        return list(dict.fromkeys([*self.wanted.values(), *self.optional]))

    def setting(self, key: str) -> str:
        """Return the full name of one of this source's settings, such as scores.where, for a message."""
        return f"{self.section}.{key}"

    def build_database_rows(self) -> str:
        """Return the `table` or `query` of a database source, fit to follow FROM."""
        if self.settings.table:
            return ".".join(map(identifier, expand_variables(self.settings.table).split(".")))
        if not self.settings.query:
            remedy = f"Set {self.setting('table')} or {self.setting('query')}."
            raise Refused("bad_config", f"{self.name} is a database.", remedy)
        if "{date}" in self.settings.query and not self.night:
            raise Refused(
                "bad_config",
                f"{self.setting('query')} holds {{date}}, but it is read here for many dates at once.",
                "Write it so that it gives all dates. A query for one night goes in [batches], with scores.date set.",
            )
        return f"({self._fill_in_date(expand_variables(self.settings.query)).strip().rstrip(';')}\n)"

    def _fill_in_date(self, text: str) -> str:
        return text.replace("{date}", str(self.night)) if self.night else text


def build_source_changed_error(name: str) -> TryLater:
    """Return the error for a source that changed while a job was reading it."""
    return TryLater(
        "source_changed",
        f"{name} changed while it was being read.",
        "Nothing was published. Run it again once its writer has finished; batches.ready makes a night wait for that.",
    )
