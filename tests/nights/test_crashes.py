"""Killed, starved of disk or raced, a job leaves the old state or the new, and a retry finishes it."""

import json
import shutil
import signal
import subprocess
import sys
from itertools import count

import polars as pl
import pytest

from tests.support import day, decisions, people

pytestmark = pytest.mark.integration

# Runs a command that is killed just before its nth step that changes the disk.
DYING = """
import os, signal, sys
from fairops.cli.app import run_command_line
left = [int(sys.argv[1])]
def counted(step):
    def run(*arguments, **keywords):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(*arguments, **keywords)
    return run
for name in ("fsync", "link", "replace"):
    setattr(os, name, counted(getattr(os, name)))
sys.exit(run_command_line(sys.argv[2:]))
"""


def feed(site):
    files = list((site.store / "feed").glob("*/*"))
    return sorted(pl.read_parquet(files).rows()) if files else []


def visible(site):
    history = site.ok("versions")
    return feed(site), len(history["versions"]), len(history["promotions"])


def first_night(site):
    site.night(0)
    return "apply", "--date", day(0)


def revision(site):
    site.night(0)
    site.apply(0)
    site.night(0, shift={"Alder": 1})
    return "apply", "--date", day(0), "--revise", "--reason", "rescored"


def refit(site):
    return "fit", "--tolerance", 0.1


def promotion(site):
    site.ok(*refit(site))
    return "promote", 2


def appeal(site):
    site.night(0)
    declined = min(key for key, decision in decisions(site.apply(0)).items() if not decision)
    return "override", declined, "--date", day(0), "--accept", "--reason", "appeal"


@pytest.mark.parametrize("prepare", [first_night, revision, refit, promotion, appeal])
def test_sigkill_at_every_step(live, prepare, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [*map(str, prepare(live))]
    shutil.copytree(live.store, tmp_path / "before")
    old = visible(live)
    live.ok(*command)
    new, seen = visible(live), []
    for step in count(1):
        shutil.rmtree(live.store)
        shutil.copytree(tmp_path / "before", live.store)
        dying = [sys.executable, "-c", DYING, str(step), *command, "--config", live.config]
        if (status := subprocess.run(dying, capture_output=True, check=False).returncode) == 0:
            break
        assert status == -signal.SIGKILL
        seen.append(visible(live))
        assert seen[-1] in (old, new)
        live.ok(*command)
        assert visible(live) == new
        assert live.ok("verify")["ok"]
    assert old in seen
    assert new in seen


@pytest.fixture
def small_disk(live, tmp_path):
    """The store on a filesystem of 2 MB."""
    shutil.move(live.store, tmp_path / "store")
    live.store.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", live.store]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small filesystem needs root on Linux")
    try:
        shutil.copytree(tmp_path / "store", live.store, dirs_exist_ok=True)
        yield live
    finally:
        subprocess.run(["umount", "--lazy", live.store], check=True)


@pytest.mark.parametrize("prepare", [first_night, revision, refit, promotion])
def test_a_full_disk(small_disk, prepare):
    site, ballast = small_disk, small_disk.store / "ballast"
    command, old = prepare(site), visible(site)
    free = shutil.disk_usage(site.store).free
    for room in range(0, free, 4096):
        ballast.write_bytes(bytes(free - room))
        outcome = site.run(*command, "--json")
        if outcome.status == 0:
            break
        assert (outcome.status, "space" in outcome.json["error"]["remedy"]) == (1, True), outcome.err
        assert visible(site) == old
        ballast.unlink()
        free = shutil.disk_usage(site.store).free
    assert room > 0
    assert visible(site) != old
    assert site.ok("verify")["ok"]


def race(site, *commands):
    processes = [site.start(*command) for command in commands]
    return [(json.loads(process.communicate()[0]), process.returncode) for process in processes]


def test_racing_applies_publish_once(live):
    for offset in range(3):
        live.night(offset, 30_000)
        results = race(live, *[("apply", "--date", day(offset))] * 3)
        assert sorted(result["batches"][0]["status"] for result, _ in results) == [
            "published",
            "unchanged",
            "unchanged",
        ]
    assert len(list((live.store / "restricted/records").rglob("*.parquet"))) == 3
    assert live.ok("verify")["decisions"] == 90_000


def test_racing_fits_get_their_own_numbers_or_share_one(live):
    results = race(live, *[("fit", "--tolerance", tolerance) for tolerance in (0.1, 0.1, 0.2)])
    first, same, other = (result["version"] for result, _ in results)
    assert first == same
    assert {first, other} == {2, 3}
    assert len(list((live.store / "versions").iterdir())) == 3


def test_racing_promotions_are_both_logged_in_one_order(live):
    for tolerance in (0.1, 0.2):
        live.ok("fit", "--tolerance", tolerance)
    assert [status for _, status in race(live, ("promote", 2), ("promote", 3))] == [0, 0]
    history = live.ok("versions")
    assert sorted(each["version"] for each in history["promotions"]) == [1, 2, 3]
    assert history["in_force"] == history["promotions"][-1]["version"]


def interrupt_commit(monkeypatch, other_job):
    """Let another job run to its end just as the first one is about to commit."""
    from fairops.store.files import Folder

    create = Folder.create

    def late(self, key, data):
        if key.startswith("log/"):
            monkeypatch.setattr(Folder, "create", create)
            other_job()
        return create(self, key, data)

    monkeypatch.setattr(Folder, "create", late)


def test_a_promotion_that_lands_during_a_night_decides_it(live, monkeypatch):
    live.ok("fit", "--tolerance", 0.2)
    live.night(0)
    interrupt_commit(monkeypatch, lambda: live.ok("promote", 2))
    assert live.apply(0)["version"] == live.ok("versions", "--date", day(0))["in_force"] == 2


def test_a_night_that_lands_during_a_promotion_keeps_its_version(live, monkeypatch):
    live.ok("fit", "--tolerance", 0.2)
    live.night(0)
    interrupt_commit(monkeypatch, lambda: live.apply(0))
    assert live.ok("promote", 2)["effective"] == str(day(1))


def test_the_loser_of_a_race_cannot_drop_the_winners_late_rows(live, monkeypatch):
    live.night(0)

    def winner():
        live.write("scores/late.parquet", people(5, on=day(0), first_id=5000))
        live.apply(0)

    interrupt_commit(monkeypatch, winner)
    loser = live.ok("apply", "--date", day(0), status=75)  # its snapshot of the source lacks them
    assert loser["error"]["code"] == "source_changed"
    assert len(feed(live)) == 305
    assert len(decisions(live.apply(0))) == 305


def test_overrides_that_race_with_each_other_a_revision_and_an_erasure(live, monkeypatch):
    def decline(row):
        return live.ok("override", 10_000_000 + row, "--date", day(0), "--decline", "--reason", "fraud")

    revise = revision(live)
    interrupt_commit(monkeypatch, lambda: decline(0))
    decline(1)
    interrupt_commit(monkeypatch, lambda: decline(2))
    live.ok(*revise)
    interrupt_commit(monkeypatch, lambda: live.ok("erase", 10_000_003, "--reason", "asked"))
    with pytest.raises(AssertionError, match="unknown_id"):
        decline(3)
    assert live.apply(0)["overridden"] == 3
    assert [row[1] for row in feed(live)[:3]] == [False] * 3
    stored = pl.read_parquet(list((live.store / "restricted/overrides").rglob("*.parquet")))
    assert len(stored) == 1 + 2 + 3 and live.ok("verify")["ok"]
