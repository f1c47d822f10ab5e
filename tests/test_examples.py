import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.support import shared

SCRIPT = Path(__file__).parents[1] / "examples" / "fico" / "case_study.py"
TABLES = ("transrisk_cdf_by_race_ssa.csv", "transrisk_performance_by_race_ssa.csv", "totals.csv")
EXACT = {
    "max profit": 100,
    "race blind": 99.350,
    "equal opportunity": 92.898,
    "equalized odds": 80.423,
    "demographic parity": 70.474,
}


def case_study(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True, timeout=600)


@pytest.fixture
def tables(tmp_path):
    (tmp_path / "tables").mkdir()
    for name in TABLES:
        shutil.copy(shared(f"fico/{name}"), tmp_path / "tables")
    return tmp_path / "tables"


def test_the_three_tables_give_the_exact_case_study_and_give_it_again(tables, tmp_path):
    done = case_study(tables, tmp_path / "study")
    assert done.returncode == 0, done.stderr
    assert "174,047 people. The maximum profit is 13,305.89." in done.stdout
    shares = {rule: float(share) for rule, share in re.findall(r"^([a-z ]+?) +\d +([\d.]+)%", done.stdout, re.M)}
    assert shares == pytest.approx(EXACT, abs=0.001)
    assert case_study(tables, tmp_path / "study").stdout == done.stdout

    ours, theirs = pl.read_parquet(tmp_path / "study" / "people.parquet"), pl.read_csv(shared("fico/counts.csv"))
    assert sorted(ours["weight"]) == pytest.approx(sorted(theirs["weight"]), abs=1e-5)


def test_a_missing_table_is_named(tmp_path):
    done = case_study(tmp_path, tmp_path / "study")
    assert done.returncode == 2
    assert TABLES[0] in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "study").exists()


def test_another_project_is_not_overwritten(tables, site):
    before = site.config.read_text()
    done = case_study(tables, site.folder)
    assert done.returncode == 2 and str(site.folder) in done.stderr
    assert site.config.read_text() == before
