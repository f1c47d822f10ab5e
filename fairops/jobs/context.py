"""What every job works with: the configuration, the store, and an engine started on first use."""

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
from fairops.store.erasure import erased_people
from fairops.store.store import Store

if TYPE_CHECKING:
    from fairops.warehouse.engines.engine import Engine
    from fairops.warehouse.population import Population
    from fairops.warehouse.rows import Rows

Progress = Callable[[str], None]
Confirm = Callable[[str], None]  # is told what is about to be destroyed, and raises to stop it


class Context:
    def __init__(self, config: Config, progress: Progress | None = None) -> None:
        self.config = config
        self.progress: Progress = progress or (lambda step: None)

    @cached_property
    def store(self) -> Store:
        return Store.of(self.config)

    @cached_property
    def engine(self) -> "Engine":
        if self.config.spark:
            from fairops.warehouse.engines.spark import Spark

            return Spark(self.config.spark, self.config.timezone, self.store.files.staging)
        from fairops.warehouse.engines.servers import WithServers
        from fairops.warehouse.opening import configured_requests

        return WithServers(self.config.timezone, self.config.memory_gb, configured_requests(self.config))

    @cached_property
    def population(self) -> "Population":
        from fairops.warehouse.population import Population

        return Population(self.engine, self.config, self.without_erased)

    def without_erased(self, rows: "Rows", day: dt.date | None) -> "Rows":
        from fairops.warehouse.erased import leave_out

        erased = erased_people(self.store)
        return leave_out(self.engine, rows, erased.key, erased.through, day) if erased else rows

    def recorded(self, batches: Sequence[Published], columns: Sequence[str] | None = None) -> "Rows":
        """The records of published batches, by the configured protected columns unless others are given."""
        from fairops.warehouse.records import Record, recorded_rows

        records = [Record(b.date, str(self.store.path(b.record)), b.columns, b.weighted, b.rows) for b in batches]
        rows = recorded_rows(self.engine, records, columns or self.config.scores.groups)
        return rows.but(weights_are_counts=self.config.scores.weight_is == "count")

    def confirm_sources_unchanged(self) -> None:
        """Raise TryLater if a source has changed under this job. It comes after the last read, and before any write."""
        if "engine" in vars(self):
            self.engine.snapshots.confirm_unchanged()

    def close(self) -> None:
        if "engine" in vars(self):
            self.engine.close()
        if "store" in vars(self):
            self.store.files.close()


@contextmanager
def opened(config: str | Path | Config, progress: Progress | None = None) -> Iterator[Context]:
    context = Context(config if isinstance(config, Config) else load(config), progress)
    try:
        yield context
    except Exception as error:
        # Whatever went wrong, a source that changed meanwhile is the likely cause, and a retry the remedy.
        if not isinstance(error, TryLater):
            context.confirm_sources_unchanged()
        if isinstance(error, OSError):
            raise _explained(error) from None
        if "No space left on device" not in str(error):
            raise
        # polars reports a full disk as an error of its own.
        raise _explained(OSError(errno.ENOSPC, "No space left on device")) from None
    finally:
        context.close()


def who(by: str | None) -> str:
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _explained(error: OSError) -> FairopsError:
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error}"
    if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR):
        return Refused("no_access", cause, "Check the path, and that this user may read and write it.")
    return FairopsError(
        "disk_error", cause, "Nothing is half published. Free space or mend the disk, and run it again."
    )
