"""The manual covers the product, and its examples run."""

import datetime as dt
import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args

import duckdb
import pytest
import typer.main

from fairops.cli.app import app, run_command_line
from fairops.config.settings import Config, Source
from fairops.criteria import CRITERIA
from fairops.results.monitoring import CheckKind
from tests.monitoring.nights import DRIFT, run_night
from tests.oracle import CONSTRAINED
from tests.support import people

ROOT = Path(__file__).parents[1]
COMMANDS = typer.main.get_command(app).commands


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_documented(name):
    text = page("commands.md")
    assert re.search(rf"^\| `{name}[ `]", text, re.MULTILINE)
    flags = [flag for each in COMMANDS[name].params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"]
    assert [flag for flag in flags if not re.search(rf"{flag}[ `]", text)] == []


def test_every_setting_is_documented_in_its_section():
    sections = {part.partition("\n")[0]: part for part in page("configuration.md").split("\n## ")}
    missing = [key for key in Source.model_fields if f"`{key}`" not in sections["Sources"]]
    for name, field in Config.model_fields.items():
        keys = getattr((get_args(field.annotation) or [field.annotation])[0], "model_fields", None)
        text = sections[f"`[{name}]`"] if keys else sections["# Configuration"]
        missing += [
            f"{name}.{key}" for key in keys or [name] if f"`{key}`" not in text and key not in Source.model_fields
        ]
    assert missing == []
    assert Config(**tomllib.loads(blocks("configuration.md", "toml")[0])).name == "credit"


def test_every_check_is_documented():
    assert [kind for kind in get_args(CheckKind) if f"| `{kind}` |" not in page("monitoring.md")] == []


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", path.read_text()):
        assert (path.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (path.parent / target).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    names = {"id": "application_id", "day": "scored_on", "group": "race", "label": "repaid"}
    people(2000, on=dt.date(2025, 1, 6)).rename(names).write_csv(tmp_path / "loans.csv")
    monkeypatch.chdir(tmp_path)
    lines = "".join(blocks("tutorial.md", "sh")).splitlines()
    assert {"init", "fit", "promote", "apply"} <= {shlex.split(line)[1] for line in lines}
    for line in lines:
        assert run_command_line(shlex.split(line)[1:]) == 0, line
    assert len(duckdb.connect().sql(blocks("tutorial.md", "sql")[0]).fetchall()) == 2000


def test_the_monitoring_queries_run(live, monkeypatch):
    run_night(live, 0, **DRIFT)
    monkeypatch.chdir(live.folder)
    statements = blocks("monitoring.md", "sql")[0].split(";")[:-1]
    drifts, incidents = (duckdb.connect().sql(statement).fetchall() for statement in statements)
    assert (len(drifts), [row[-1] for row in drifts].count("alert"), len(incidents)) == (3, 1, 1)


def test_every_query_is_used():
    source = "".join(path.read_text() for path in (ROOT / "fairops").rglob("*.py"))
    queries = {f"{path.parent.name}/{path.stem}" for path in (ROOT / "sql").rglob("*.sql")}
    assert set(re.findall(r'(?<![\w.])query\(\s*"([\w/]+)"', source)) == queries


def test_the_files_that_the_architecture_names_exist():
    named = set(re.findall(r"`([\w/]+\.(?:py|sql))`", page("architecture.md")))
    present = [str(path) for folder in ("fairops", "sql", "tests") for path in (ROOT / folder).rglob("*.*")]
    assert named and [name for name in named if not any(path.endswith(f"/{name}") for path in present)] == []


def test_the_oracle_knows_every_criterion():
    assert {name: tuple(rates) for name, rates in CONSTRAINED.items()} == {
        name: each.equalizes for name, each in CRITERIA.items()
    }
