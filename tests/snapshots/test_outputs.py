"""What the commands print and store, against copies that were read and accepted.

After a change that is meant, run this with UPDATE_SNAPSHOTS=1, and read the difference in git.
"""

import json
import os
import re
from pathlib import Path

import polars as pl
import pytest

from fairops import __version__
from tests.monitoring.nights import over_weeks
from tests.support import SALT, Site, day, people

pytestmark = pytest.mark.integration  # it runs every command twice
HERE = Path(__file__).parent
# Export is left to the conformance tests: its text follows the Unicode tables of the Python that runs it.
STORY = {
    "init": "init scores --group group --favorable 1 --higher-is-better",
    "check": "check",
    "compare": "compare --report",
    "fit": "fit --to 2025-03-02",
    "promote": "promote 1 --by analyst --reason first",
    "fit-again": "fit --to 2025-03-02 --tolerance 0.05",
    "show": "show 2",
    "diff": "diff 1 2",
    "apply": "apply --from 2025-03-03 --to 2025-03-05",
    "apply-shadow": "apply --date 2025-03-03 --shadow 2",
    "explain": "explain 10000007",
    "monitor": "monitor --date 2025-03-04",
    "status": "status --as-of 2025-03-07",
    "audit": "audit --as-of 2025-03-07",
    "report-version": "report 2",
    "report-monitoring": "report",
    "promote-again": "promote 2 --by analyst",
    "rollback": "rollback --by analyst",
    "reject": "reject 2 --by analyst --reason costly",
    "versions": "versions",
    "withdraw": "withdraw --date 2025-03-05 --by analyst --reason mistaken",
    "erase": "erase 10000007 --by analyst --reason asked",
    "purge": "purge --before 2025-03-04 --by analyst",
    "verify": "verify",
}
# What differs from one run to the next.
VARYING = {
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?(\.\d+)?(Z|\+00:00)?": "<time>",
    r"\d{8}T\d{6}Z": "<time>",
    r"20(?!2[45])\d\d-\d\d-\d\d": "<date>",  # outside the story's years, a date comes from the clock
    r"(?<![\d.])\b(?=\d*[a-f])[0-9a-f]{12,64}\b|(?<=[-/])\d{12}\b|(?<=[-/])\d{16}(?=-)": "<hex>",
}


def steady(text, site):
    text = text.replace(str(site.folder), "<project>").replace(__version__, "<release>")
    for pattern, mark in VARYING.items():
        text = re.sub(pattern, mark, text)
    return text


def rounded(value):
    """Libraries and processors differ in a float's last digits, and in the size of a Parquet file."""
    if isinstance(value, dict):
        return {key: "<size>" if key in ("bytes", "token") else rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [rounded(each) for each in value]
    return round(value, 6) + 0.0 if isinstance(value, float) else value


def tell(folder, *flags):
    """Return the site, and what each command of the story printed."""
    site, printed = Site(folder / "lender"), {}
    site.write("scores/history.parquet", over_weeks(people(25_200)).with_columns(pl.col("score").round(2)))
    for offset in range(3):
        frame = site.night(offset, 600, shift={"Cedar": -1.5 if offset == 1 else 0})
        site.write(f"scores/{day(offset)}.parquet", frame.with_columns(pl.col("score").round(2)))
    site.config.unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(site.folder)
        patch.setenv("FAIROPS_SALT", SALT)
        for name, command in STORY.items():
            outcome = site.run(*command.split(), *flags)
            assert outcome.status == (3 if name == "monitor" else 0), outcome.err
            printed[name] = steady(outcome.out, site)
    return site, printed


def assert_as_accepted(name, text):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (HERE / name).parent.mkdir(exist_ok=True)
        (HERE / name).write_bytes(text.encode())
    assert text == (HERE / name).read_bytes().decode()


@pytest.fixture(scope="module")
def as_json(tmp_path_factory):
    return tell(tmp_path_factory.mktemp("json"), "--json")


@pytest.mark.parametrize("name", STORY)
def test_json(as_json, name):
    result = rounded(json.loads(as_json[1][name]))
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in result.items())
    assert_as_accepted(f"json/{name}.json", "{\n" + ",\n".join(lines) + "\n}\n")


def test_the_terminal(tmp_path):
    _, printed = tell(tmp_path)
    text = "\n".join(f"$ fairops {STORY[name]}\n{out}" for name, out in printed.items())
    assert_as_accepted("terminal.txt", re.sub(r" +\n", "\n", text))


def test_the_store(as_json):
    site = as_json[0]
    files = set()
    for path in (each for each in site.store.rglob("*") if each.is_file()):
        columns = f" {dict(pl.read_parquet_schema(path))}" if path.suffix == ".parquet" else ""
        files.add(steady(f"{path.relative_to(site.store)}{columns}", site))
    entries = (json.loads(steady(path.read_text(), site)) for path in sorted(site.store.glob("log/0*.json")))
    assert_as_accepted(
        "store.txt", "\n".join([*sorted(files), "", *(json.dumps(rounded(each)) for each in entries), ""])
    )
