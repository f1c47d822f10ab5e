"""However one table is laid out, it gives the same version and the same decisions."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sources.layouts import NIGHT, TABLE, Layout
from tests.support import Site, decisions

# DuckDB takes the machine's zone once for each process.
_IN_A_NEW_PROCESS = """
import json, pathlib, sys
from tests.sources.test_layouts import Site, outcome
print(json.dumps([outcome(Site(pathlib.Path(folder), configured=True)) for folder in sys.argv[1:]]))
"""


def outcome(site):
    version = site.ok("fit")
    site.ok("promote", version["version"])
    batch = site.ok("apply", "--date", NIGHT)["batches"][0]
    return [version["counts_digest"], version["groups"], version["data"]["first_date"], decisions(batch)]


def expected_outcome(folder):
    site = Site(folder / "expected")
    site.write("scores/a.parquet", TABLE)
    found = outcome(site)
    assert set(found[3]) == {str(key) for key in range(180, 270)}
    return found


@pytest.mark.parametrize(("first_seed", "machine_zone"), [(0, "America/Los_Angeles"), (1000, "Pacific/Auckland")])
@pytest.mark.integration
def test_any_layout_on_a_machine_in_any_zone(tmp_path, first_seed, machine_zone):
    seeds = range(first_seed, first_seed + int(os.environ.get("FAIROPS_TEST_LAYOUTS", 15)))
    sites = [Layout(seed).write(Site(tmp_path / str(seed))) for seed in seeds]
    command = [sys.executable, "-c", _IN_A_NEW_PROCESS, *(site.folder for site in sites)]
    environment = os.environ | {"TZ": machine_zone}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = expected_outcome(tmp_path)
    assert [seed for seed, found in zip(seeds, json.loads(done.stdout), strict=True) if found != expected] == []
