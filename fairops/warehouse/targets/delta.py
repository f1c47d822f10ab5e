"""Delivers Delta tables, each in a folder of its own, through the deltalake library.

A table's description names its store. The rest of its mark is in Delta's transaction identifiers, which a commit sets
together with the rows.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from deltalake.transaction import AddAction
from pyarrow import BufferedOutputStream
from pyarrow.fs import FileSelector

from fairops import buckets
from fairops.errors import FairopsError, TryLater
from fairops.sqltext import literals
from fairops.warehouse.engines.executor_files import BucketAccess
from fairops.warehouse.targets.target import Mark, Plan, Table, Update, build_foreign_table_error, translate_failure

_DESCRIPTION = "Written by fairops, which needs this description: store {0}."
_STORE = re.compile(r"fairops, which needs this description: store ([0-9a-f]{12})")
_DATA_FILE = re.compile(r"date=[^/]+/[^/]+\.parquet")
_ENTRY, _DIGEST = "fairops-log-entry", "fairops-log-digest"
_ATTEMPTS = 8  # to commit to a table that other jobs keep changing


@dataclass(frozen=True)
class _DeltaUpload:
    """The `Upload` to one partition of a table, with the library's own client, so that the same options apply."""

    location: str
    options: dict[str, str] = field(repr=False)
    partition: str
    access: BucketAccess

    def put(self, name: str, data: bytes) -> None:
        with self.access.lend():
            storage = DeltaStorageHandler(self.location, self.options or None)
            # The library's stream takes only bytes, which Arrow hands it only when it empties a buffer.
            with BufferedOutputStream(storage.open_output_stream(f"{self.partition}/{name}"), len(data) + 1) as file:
                file.write(data)


class DeltaTarget:
    """A folder or a URL, under which the table risk.decisions is at risk/decisions."""

    takes_files = True

    def __init__(self, root: str, name: str, options: Mapping[str, str]) -> None:
        self._root = root.rstrip("/")
        self._name = name
        self._options = ({"allow_http": "true"} if buckets.allows_http(root) else {}) | dict(options)

    def update(self, table: Table, plan: Plan) -> Update | None:
        """Commit and return the planned update. There are no locks, so a job that loses a race plans again."""
        with self._translate_errors():
            for _ in range(_ATTEMPTS):
                opened = self._open(table)
                update = plan(self._read_mark(table, opened) if opened else None)
                if update is None:
                    return None
                if opened is None:
                    self._create(table, update.mark.store)
                elif self._commit(table, opened, update):
                    return update
        raise _build_busy_error(table)

    def read_mark(self, table: Table) -> Mark | None:
        with self._translate_errors():
            opened = self._open(table)
            return self._read_mark(table, opened) if opened else None

    @contextmanager
    def read(self, table: Table) -> Iterator[tuple[Mark, pl.LazyFrame] | None]:
        with self._translate_errors():
            opened = self._open(table)
            if opened is None:
                yield None
            else:
                yield self._read_mark(table, opened), pl.scan_arrow_c_stream(opened.scan(columns=list(table.columns)))

    def discard_old_rows(self, table: Table) -> None:
        """Delete the files of earlier versions of the table, in which time travel would find erased people."""
        with self._translate_errors():
            for _ in range(_ATTEMPTS):
                opened = self._open(table)
                if opened is None:
                    return
                opened.vacuum(0, dry_run=False, enforce_retention_duration=False, full=False)
                if self._discard_uncommitted_files(table, opened):
                    return
        raise _build_busy_error(table)

    def _discard_uncommitted_files(self, table: Table, opened: DeltaTable) -> bool:
        """Delete the files that no version names, as a killed job leaves them. Return False if a commit came between.

        Their job may still be running. An empty commit goes first, after which that job's own must fail.
        """
        opened.update_incremental()
        unnamed = opened.vacuum(0, dry_run=True, enforce_retention_duration=False, full=True)
        paths = [path for path in unnamed if _DATA_FILE.match(path)]  # any other file is somebody else's
        if not paths:
            return True
        try:
            properties = CommitProperties(max_commit_retries=0)
            opened.create_write_transaction([], "append", opened.schema(), "date", commit_properties=properties)
        except CommitFailedError:
            return False
        self._delete_files(table, paths)
        return True

    def _delete_files(self, table: Table, paths: Sequence[str]) -> None:
        """Delete these of a table's files, unless another job has done so."""
        storage = DeltaStorageHandler(self._locate(table), self._options or None)
        for path in paths:
            with suppress(FileNotFoundError):
                storage.delete_file(path)

    def close(self) -> None:
        """Do nothing, because nothing is held open."""

    def _locate(self, table: Table) -> str:
        return "/".join([self._root, *table.name.split(".")])

    def _open(self, table: Table) -> DeltaTable | None:
        """Return the table's newest version, or None if there is no table. Refuse a folder that holds anything else."""
        # Listed first: a racing job's files come after its table, so whoever sees those will find the table too.
        is_occupied = self._holds_other_files(self._locate(table))
        try:
            return DeltaTable(self._locate(table), storage_options=self._options or None)
        except TableNotFoundError:
            if is_occupied:  # a vacuum would delete them
                raise build_foreign_table_error(table, self._name) from None
            return None

    def _holds_other_files(self, location: str) -> bool:
        """Return whether a table's folder has anything in it but Delta's log."""
        if "://" not in location:
            return Path(location).exists() and any(path.name != "_delta_log" for path in Path(location).iterdir())
        # The library's own client, so that the same options and credentials apply.
        storage = DeltaStorageHandler(location, self._options or None)
        entries = storage.get_file_info_selector(FileSelector("", allow_not_found=True))
        return any(entry.base_name != "_delta_log" for entry in entries)

    def _read_mark(self, table: Table, opened: DeltaTable) -> Mark:
        if not (found := _STORE.search(opened.metadata().description or "")):
            raise build_foreign_table_error(table, self._name)
        return Mark(
            found[1], opened.transaction_version(_ENTRY) or 0, f"{opened.transaction_version(_DIGEST) or 0:012x}"
        )

    def _create(self, table: Table, store: str) -> None:
        """Create the table without rows, unless a racing job does so first."""
        try:
            write_deltalake(
                self._locate(table),
                pl.DataFrame(schema=dict(table.columns)),
                mode="error",
                partition_by="date",
                description=_DESCRIPTION.format(store),
                # The log keeps each file's lowest and highest values for good, and those must not be people's ids.
                configuration={"delta.dataSkippingStatsColumns": "version"},
                storage_options=self._options or None,
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except DeltaError:
            if self._open(table) is None:
                raise

    def _commit(self, table: Table, opened: DeltaTable, update: Update) -> bool:
        """Commit an update on top of the version that was read, and return False if another commit came first."""
        mark = update.mark
        identifiers = [Transaction(_ENTRY, mark.entry), Transaction(_DIGEST, int(mark.digest, 16))]
        properties = CommitProperties(max_commit_retries=0, app_transactions=identifiers)
        if any(each.upload for each in update.replacements):
            return self._commit_uploads(table, opened, update, properties)
        parts = [each.rows for each in update.replacements if each.rows is not None]
        dates = literals(str(each.day) for each in update.replacements)
        try:
            write_deltalake(
                opened,
                pl.concat([pl.LazyFrame(schema=dict(table.columns)), *parts]).collect_batches(),
                mode="overwrite",
                predicate=None if update.clears else f'"date" IN ({dates})',
                commit_properties=properties,
            )
        except CommitFailedError:
            return False
        return True

    def _commit_uploads(self, table: Table, opened: DeltaTable, update: Update, properties: CommitProperties) -> bool:
        """Have a cluster write each date's files, and commit them all at once. No reader sees a file before that."""
        location, actions = self._locate(table), []
        for each in update.replacements:
            upload = _DeltaUpload(location, self._options, f"date={each.day}", BucketAccess.of(location))
            for part in each.upload(upload) if each.upload else []:
                stats, now = json.dumps({"numRecords": part.rows}), int(time.time() * 1000)
                path = f"{upload.partition}/{part.name}"
                actions.append(AddAction(path, part.bytes, {"date": str(each.day)}, now, True, stats))
        dates = None if update.clears else [("date", "in", [str(each.day) for each in update.replacements])]
        try:
            opened.create_write_transaction(
                list(actions), "overwrite", opened.schema(), "date", dates, commit_properties=properties
            )
        except CommitFailedError:
            self._delete_files(table, [action.path for action in actions])
            return False
        return True

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except FairopsError:
            raise
        except Exception as error:  # what goes wrong in deltalake's query engine comes as a plain Exception
            raise translate_failure(error, self._name) from None


def _build_busy_error(table: Table) -> TryLater:
    return TryLater("target_busy", f"Other jobs keep changing {table.name}.", "Run `fairops deliver` again.")
