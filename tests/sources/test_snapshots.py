"""A job's checks and decisions see the same rows, and only once their writer has finished."""

import os

import polars as pl
import pytest

from fairops.jobs.apply import publish
from fairops.jobs.audit import job as audit
from fairops.jobs.fit import aggregate
from fairops.warehouse.engines.duckdb import DuckDB
from tests.support import day, people


def replace_quietly(path, frame):
    """In place, with the size and the time of the file that was there."""
    before = path.stat()
    frame.write_parquet(path, compression="uncompressed", statistics=False)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def just_before(monkeypatch, owner, name, change):
    original = getattr(owner, name)

    def changing(*arguments, **keywords):
        monkeypatch.setattr(owner, name, original)
        change()
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, changing)


def test_a_batch_replaced_after_its_checks_is_not_published(live, monkeypatch):
    frame, path = live.night(0).with_columns(model=pl.lit("old")), live.folder / f"scores/{day(0)}.parquet"
    frame.write_parquet(path, compression="uncompressed", statistics=False)
    other = frame.with_columns(model=pl.lit("new"), score=1 - pl.col("score"))
    just_before(monkeypatch, publish.Recorder, "decide", lambda: replace_quietly(path, other))
    assert live.refused("apply", "--date", day(0), status=75)["code"] == "source_changed"
    assert live.apply(0)["rows"] == 300


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("change", ["added", "removed", "rewritten", "cut short"])
def test_any_change_during_apply_gives_75(live, monkeypatch, kind, change):
    live.configure(batches={"source": "inbox/{date}"})
    first, _ = (live.write(f"inbox/{day(0)}/{n}.{kind}", people(50, on=day(0), first_id=n * 50)) for n in (0, 1))
    changes = {
        "added": lambda: live.write(f"inbox/{day(0)}/2.{kind}", people(50, on=day(0), first_id=100)),
        "removed": first.unlink,
        "rewritten": lambda: live.write(first, people(50, on=day(0), first_id=50)),
        "cut short": lambda: first.write_bytes(first.read_bytes()[:100]),
    }
    just_before(monkeypatch, DuckDB, "count_repeats", changes[change])
    assert live.refused("apply", "--date", day(0), status=75)["code"] == "source_changed"


@pytest.mark.parametrize(
    ("command", "owner", "step"), [("fit", aggregate, "count_scores"), ("audit", audit, "measure")]
)
def test_a_change_during_a_fit_or_an_audit_stores_nothing(site, monkeypatch, command, owner, step):
    site.write("scores/a.parquet", people(500))
    just_before(monkeypatch, owner, step, lambda: site.write("scores/a.parquet", people(500, seed=1)))
    flags = ["--threshold", 0.5] if command == "audit" else []
    assert site.refused(command, *flags, status=75)["code"] == "source_changed"
    assert not (site.store / "audits").exists()


def test_tomorrows_file_does_not_disturb_tonight(live, monkeypatch):
    live.configure(batches={"source": "inbox/{date}.parquet"}).write(f"inbox/{day(0)}.parquet", people(9, on=day(0)))
    just_before(monkeypatch, DuckDB, "count_repeats", lambda: live.write(f"inbox/{day(1)}.parquet", b""))
    assert live.apply(0)["rows"] == 9


@pytest.mark.parametrize("source", ["inbox", "inbox/*/*.parquet", "inbox/day={date}", "inbox/day={date}/*.parquet"])
@pytest.mark.parametrize(
    ("sign", "content"),
    [
        ("_temporary/0/part-1.parquet", "x"),
        (f"day={day(0)}/_temporary/0/part-1.parquet", "x"),
        (f"day={day(0)}/part-1.parquet", ""),
        (f"day={day(0)}/part-1.parquet._COPYING_", "x"),
        (f"day={day(0)}/_started_123", ""),
    ],
)
def test_a_batch_that_is_still_being_written_waits(live, source, sign, content):
    live.configure(batches={"source": source}).write(f"inbox/day={day(0)}/part-0.parquet", people(9).drop("day"))
    path = live.write(f"inbox/{sign}", content)
    assert live.refused("apply", "--date", day(0), status=75)["code"] == "source_incomplete"
    path.unlink()
    if "_temporary" in sign:
        path.parent.rmdir()
        path.parent.parent.rmdir()
    assert live.apply(0)["rows"] == 9


@pytest.mark.parametrize("marker", ["_SUCCESS", "READY", "batch.done", "done.txt"])
def test_an_empty_marker_is_no_part(live, marker):
    live.configure(batches={"source": "inbox"}).write("inbox/a.parquet", people(9, on=day(0)))
    live.write(f"inbox/{marker}", "")
    assert live.apply(0)["rows"] == 9


def test_versions_and_nights_record_their_files(live):
    live.night(0)
    sizes = {path.name: path.stat().st_size for path in (live.folder / "scores").iterdir()}
    [fitted], [applied] = live.version["data"]["read"], live.apply(0)["read"]
    assert {file["name"]: file["bytes"] for file in applied["files"]} == sizes
    assert (fitted["file_count"], applied["file_count"], fitted["source"]) == (1, 2, "scores")


@pytest.mark.parametrize("content", [None, "id,group\n"])
def test_groups_that_are_not_loaded_yet_wait(site, content):
    site.configure(groups={"source": "people.csv", "missing": "not stated"}).write("people.csv", people(3000))
    site.go_live()
    site.night(0)
    site.write("people.csv", content) if content else (site.folder / "people.csv").unlink()
    assert site.refused("apply", "--date", day(0), status=75)["code"] == "groups_not_ready"


@pytest.mark.parametrize("layout", ["folder", "dated folders", "only what came last"])
def test_late_rows_are_named_until_they_are_decided(live, layout):
    def arrive(name, offset, rows, first_id):
        folder = f"inbox/{day(offset)}" if layout == "dated folders" else "inbox"
        return live.write(f"{folder}/{name}.parquet", people(rows, on=day(offset), first_id=first_id))

    live.configure(batches={"source": "inbox/{date}" if layout == "dated folders" else "inbox"})
    first = arrive("first", 0, 900, 0)
    assert live.ok("apply", "--date", day(0))["late_rows"] == []
    if layout == "only what came last":
        first.unlink()
    arrive("late", 0, 777, 1000)
    arrive("second", 1, 900, 2000)
    for command in (("apply", "--date", day(1)), ("status",), ("monitor", "--date", day(1))):
        assert live.ok(*command)["late_rows"] == [{"date": str(day(0)), "rows": 777}]
        said = live.run(*command).out
        assert "777 rows" in said and f"fairops apply --date {day(0)}" in said
    flags = ["--keep-missing"] if layout == "only what came last" else []
    if flags:
        assert "--keep-missing" in live.refused("apply", "--date", day(0), code="would_change_decisions")["remedy"]
    again = live.ok("apply", "--date", day(0), *flags)
    assert (again["batches"][0]["changes"], again["late_rows"]) == ({"added": 777}, [])
    assert again["batches"][0]["rows"] == 1677
    assert live.ok("status")["late_rows"] == live.ok("apply", "--date", day(1))["late_rows"] == []


def test_late_rows_that_take_the_place_of_others_are_found(live):
    frame = live.night(0)
    live.apply(0)
    live.write(f"scores/{day(0)}.parquet", frame.with_columns(pl.col("id") + 30))
    live.night(1)
    assert live.ok("apply", "--date", day(1))["late_rows"] == [{"date": str(day(0)), "rows": 30}]


def test_late_rows_that_cannot_be_read_are_mentioned(live):
    live.configure(batches={"source": "inbox/{date}"})
    for offset in (0, 1):
        live.write(f"inbox/{day(offset)}/a.csv", people(50, on=day(offset)))
    live.apply(0)
    live.write(f"inbox/{day(0)}/late.parquet", people(50, on=day(0), first_id=50))
    [note] = live.ok("apply", "--date", day(1))["notes"]
    assert str(day(0)) in note and "more than one kind" in note
