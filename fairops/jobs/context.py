"""Holds what every job works with: the configuration, the store, and an engine that is started on first use."""

import datetime as dt
import errno
import getpass
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fairops.buckets import is_bucket
from fairops.config.load import load
from fairops.config.settings import Config
from fairops.errors import FairopsError, Refused, TryLater
from fairops.store.entries import Published, Stored, StoredTable, list_parts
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

    @property
    def has_committed(self) -> bool:
        """Whether this job has added an entry to the log."""
        return self._store is not None and self._store.log.has_appended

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
            Record(batch.date, self.locate_for_engine(batch.record), batch.columns, batch.weighted, batch.rows)
            for batch in batches
        ]
        rows = read_recorded_rows(self.engine, records, columns or self.config.scores.groups)
        return rows.but(weights_are_counts=self.config.scores.weight_is == "count")

    def read_record_files(self, batch: Published) -> str:
        """Return a table expression for one batch's record, with its columns as they are stored."""
        return self.engine.read_parquet(self.locate_for_engine(batch.record))

    def with_probabilities(self, recorded: "Rows", batches: Sequence[Published]) -> "Rows":
        """Return these batches' recorded rows with the columns from which their groups are estimated, if any are."""
        population = self.population
        if population.proxy is None:
            return recorded
        kept = {
            batch.date: self.engine.read_parquet(self.locate_for_engine(batch.probabilities))
            for batch in batches
            if batch.probabilities and batch.proxy == population.digest_proxy_settings()
        }
        return population.with_probabilities(recorded, [batch.date for batch in batches], kept)

    def list_overrides(self, batches: Sequence[Published]) -> dict[dt.date, Stored]:
        """Return the file of overrides of each of these batches that has one. A shadow has none."""
        overrides = self.store.state.overrides
        return {batch.date: overrides[batch.date] for batch in batches if batch.date in overrides and not batch.shadow}

    def with_overrides(self, recorded: "Rows", batches: Sequence[Published]) -> "Rows":
        """Return these batches' recorded rows with the column `override`, the decision that a person made, if any."""
        from fairops.warehouse.records import join_overrides

        files = {day: self.locate_for_engine(stored)[0] for day, stored in self.list_overrides(batches).items()}
        return join_overrides(self.engine, recorded, files)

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

    @property
    def executors_use_bucket(self) -> bool:
        """Whether the store is in a bucket that the engine's own machines read and write."""
        return self.config.spark is not None and is_bucket(self.store.files.locate(""))

    def locate_for_engine(self, table: StoredTable) -> list[str]:
        """Return the paths or URLs from which the engine reads a table of the store."""
        if self.executors_use_bucket:
            return [self.store.files.locate(part.key) for part in list_parts(table)]
        return [str(self.store.fetch_path(part)) for part in list_parts(table)]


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
            raise explain_os_error(error) from None
        if "No space left on device" not in str(error):
            raise
        # polars reports a full disk as an error of its own.
        raise explain_os_error(OSError(errno.ENOSPC, "No space left on device")) from None
    finally:
        context.close()


def identify_user(by: str | None) -> str:
    """Return the name that the log should give for an action: `by`, or else the operating system's user."""
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def explain_os_error(error: OSError) -> FairopsError:
    """Return an error of the operating system as one that has a remedy."""
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error}"
    if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR):
        return Refused("no_access", cause, "Check the path, and that this user may read and write it.")
    return FairopsError(
        "disk_error", cause, "Nothing is half published. Free some space, or check the disk, and run it again."
    )
