"""Holds what every job works with: the configuration, the store, and an engine that is started on first use."""

import datetime as dt
import errno
import getpass
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fairops.config.load import load
from fairops.config.settings import Config
from fairops.errors import FairopsError, Refused, TryLater
from fairops.store.entries import Published
from fairops.store.erasure import load_erased_people
from fairops.store.store import Store

if TYPE_CHECKING:
    from fairops.warehouse.engines.engine import Engine
    from fairops.warehouse.population import Population
    from fairops.warehouse.rows import Rows

Progress = Callable[[str], None]
Confirm = Callable[[str], None]  # is told what is about to be destroyed, and raises to stop it


class Context:
    """One job's configuration, store and engine. The store and the engine are opened on first use."""

    def __init__(
        self,
        config: Config,
        progress: Progress | None = None,
        store: Store | None = None,
        engine: "Engine | None" = None,
    ) -> None:
        self.config = config
        self.progress: Progress = progress or (lambda step: None)
        self._store = store
        self._engine = engine

    @property
    def store(self) -> Store:
        """The project's store, opened on first use."""
        if self._store is None:
            self._store = Store.of(self.config)
        return self._store

    @property
    def engine(self) -> "Engine":
        """The engine that runs the job's SQL, started on first use."""
        if self._engine is None:
            from fairops.warehouse.engines.start import start_engine

            self._engine = start_engine(self.config, lambda: self.store.files.make_staging_folder())
        return self._engine

    @cached_property
    def population(self) -> "Population":
        """The configured sources as rows, without the people who were erased."""
        from fairops.warehouse.population import Population

        return Population(self.engine, self.config, self.without_erased)

    def with_engine(self, engine: "Engine") -> "Context":
        """Return a context on the same store whose statements go to another engine."""
        return Context(self.config, self.progress, self.store, engine)

    def open_store_of_any_project(self) -> Store:
        """Return the store even if it belongs to a project of another name."""
        self._store = Store.of(self.config, whoever_owns_it=True)
        return self._store

    def without_erased(self, rows: "Rows", day: dt.date | None) -> "Rows":
        """Return the rows without those of erased people. `day` is the date of rows that carry none."""
        from fairops.warehouse.erased import leave_out_erased

        erased = load_erased_people(self.store)
        return leave_out_erased(self.engine, rows, erased.key, erased.through, day) if erased else rows

    def read_records(self, batches: Sequence[Published], columns: Sequence[str] | None = None) -> "Rows":
        """Return the rows of these batches' records, by the configured protected columns unless others are given."""
        from fairops.warehouse.records import Record, read_recorded_rows

        records = [
            Record(batch.date, str(self.store.fetch_path(batch.record)), batch.columns, batch.weighted, batch.rows)
            for batch in batches
        ]
        rows = read_recorded_rows(self.engine, records, columns or self.config.scores.groups)
        return rows.but(weights_are_counts=self.config.scores.weight_is == "count")

    def confirm_sources_unchanged(self) -> None:
        """Raise TryLater if a source has changed under this job. Call it after the last read, and before any write."""
        if self._engine:
            self._engine.snapshots.confirm_unchanged()

    def close(self) -> None:
        """Close the engine and the store, if they were opened."""
        if self._engine:
            self._engine.close()
        if self._store:
            self._store.files.close()


@contextmanager
def open_context(
    config: str | Path | Config, progress: Progress | None = None, engine: "Engine | None" = None
) -> Iterator[Context]:
    """Yield a job's context, turn errors of the disk into ones that users can act on, and close what was opened."""
    context = Context(config if isinstance(config, Config) else load(config), progress, engine=engine)
    try:
        yield context
    except Exception as error:
        # Whatever went wrong, a source that changed meanwhile is the likely cause, and a retry the remedy.
        if not isinstance(error, TryLater):
            context.confirm_sources_unchanged()
        if isinstance(error, OSError):
            raise _explain_os_error(error) from None
        if "No space left on device" not in str(error):
            raise
        # polars reports a full disk as an error of its own.
        raise _explain_os_error(OSError(errno.ENOSPC, "No space left on device")) from None
    finally:
        context.close()


def identify_user(by: str | None) -> str:
    """Return the name that the log should give for an action: `by`, or else the operating system's user."""
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _explain_os_error(error: OSError) -> FairopsError:
    """Return an error of the operating system as one that has a remedy."""
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error}"
    if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR):
        return Refused("no_access", cause, "Check the path, and that this user may read and write it.")
    return FairopsError(
        "disk_error", cause, "Nothing is half published. Free some space, or check the disk, and run it again."
    )
