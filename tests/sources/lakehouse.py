"""Delta and Iceberg tables, with the kinds of deletes that their Python libraries read but do not write."""

import json
import struct
import time
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyroaring import BitMap64


def commit(folder, *actions):
    number = DeltaTable(folder).version() + 1
    (folder / f"_delta_log/{number:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))


def require_feature(folder, feature):
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    commit(folder, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})


def add_deletion_vector(folder, positions):
    """Delete rows of a table's only file, as the Delta protocol describes under "Deletion Vector Format"."""
    lines = (folder / f"_delta_log/{0:020}.json").read_text().splitlines()
    [add] = [action["add"] for action in map(json.loads, lines) if "add" in action]
    bitmap = struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
    path = folder / "deleted.bin"
    path.write_bytes(b"\x01" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    require_feature(folder, "deletionVectors")
    commit(
        folder,
        {"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}},
        {"add": add | {"deletionVector": vector | {"cardinality": len(positions)}}},
    )


def iceberg_table(folder, frame, partition=None, warehouse=None, **properties):
    """An empty table with the frame's columns, in a catalog of the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    warehouse = warehouse or f"file://{folder}/warehouse"
    catalog = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=warehouse, **properties)
    catalog.create_namespace("risk")
    table = catalog.create_table("risk.scores", schema=frame.to_arrow().schema)
    if partition:
        with table.update_spec() as update:
            update.add_identity(partition)
    return table


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def add_delete_file(table, positions=None, ids=None):
    """Delete rows of an unpartitioned table's only file, by their positions or by their ids."""
    [task] = table.scan().plan_files()
    folder, snapshot_id, parent = table.location(), uuid.uuid4().int >> 65, table.current_snapshot()
    if positions:
        fields = [
            pa.field("file_path", pa.string(), False, {"PARQUET:field_id": "2147483546"}),
            pa.field("pos", pa.int64(), False, {"PARQUET:field_id": "2147483545"}),
        ]
        rows = pa.table([[task.file.file_path] * len(positions), positions], pa.schema(fields))
    else:
        rows = pa.table([ids], pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})]))
    with table.io.new_output(path := f"{folder}/data/deletes.parquet").create() as file:
        pq.write_table(rows, file)
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES if positions else DataFileContent.EQUALITY_DELETES,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=len(table.io.new_input(path)),
        equality_ids=None if positions else [1],
    )
    output, number = table.io.new_output(f"{folder}/metadata/deletes.avro"), parent.sequence_number + 1
    with _DeleteManifest(table.spec(), table.schema(), output, snapshot_id, "null") as writer:
        writer.add(
            ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot_id, data_file=deletes)
        )
    listing = table.io.new_output(f"{folder}/metadata/snap-{snapshot_id}.avro")
    with write_manifest_list(2, listing, snapshot_id, parent.snapshot_id, number, "null") as manifests:
        manifests.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=number,
        timestamp_ms=int(time.time() * 1000),
        manifest_list=listing.location,
        summary=Summary(Operation.DELETE),
        schema_id=table.schema().schema_id,
    )
    updates = (
        AddSnapshotUpdate(snapshot=snapshot),
        SetSnapshotRefUpdate(snapshot_id=snapshot_id, ref_name="main", type="branch"),
    )
    table.catalog.commit_table(table, (), updates)
    table.refresh()
