"""A project on disk, driven through the command line."""

import contextlib
import datetime as dt
import io
import json
import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter

from fairops.cli.app import run_command_line
from fairops.schemas import RESULT_TYPES

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
SALT = "s3cret"
START = dt.date(2025, 3, 3)  # a Monday
SHARES = {"Alder": 0.5, "Birch": 0.3, "Cedar": 0.2}


def shared(name):
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"the public data is not in ../shared/data ({name})")
    return SHARED_DATA / name


def unavailable(reason):
    """CI installs every program that a test needs, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def day(offset):
    return START + dt.timedelta(days=offset)


def people(rows, seed=0, on=None, first_id=0, shares=SHARES, shift=None):
    """Simulated people with id, day, group, score and label. Later groups have noisier scores."""
    random = np.random.default_rng(seed)
    index = random.choice(len(shares), rows, p=list(shares.values()))
    group = np.array(list(shares))[index]
    place = index / len(shares)
    label = random.random(rows) < 0.65 - 0.3 * place
    logit = random.normal(size=rows) + (label - 0.5) * (2 - place) - place
    for name, by in (shift or {}).items():
        logit += by * (group == name)
    frame = pl.DataFrame({"id": np.arange(rows) + first_id, "group": group, "score": 1 / (1 + np.exp(-logit))})
    return frame.with_columns(day=pl.lit(on or day(-400)), label=pl.Series(label).cast(pl.Int8))


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + "}"
    return str(value) if isinstance(value, dt.date) else json.dumps(value, default=str, ensure_ascii=False)


@cache
def _adapter_for(command):
    return TypeAdapter(RESULT_TYPES[command])


def assert_has_its_type(command, printed):
    """Every result that any test asks for must have exactly the keys, and the types, that users are promised."""
    _adapter_for(command).validate_json(printed, strict=True, extra="forbid")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Site:
    """By default, history and nights are Parquet files in scores/, told apart by their `day` column."""

    def __init__(self, folder, configured=False):
        self.folder = folder
        self.config = folder / "fairops.toml"
        self.store = folder / "store"
        self.settings = {
            "name": "test",
            "scores": {"source": "scores", "id": "id", "date": "day", "score": "score", "groups": ["group"]},
            "outcomes": {"label": "label", "observed_for": "everyone"},
        }
        self.read_settings() if configured else self.configure()

    def configure(self, **changes):
        """Lay settings over the present ones, section by section. None removes a key or a section."""
        for name, change in changes.items():
            merged = self.settings.get(name, {}) | change if isinstance(change, dict) else change
            kept = (
                {key: each for key, each in merged.items() if each is not None} if isinstance(merged, dict) else merged
            )
            self.settings[name] = kept
        self.settings = {name: each for name, each in self.settings.items() if each is not None}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config.write_text("".join(f"{name} = {toml(each)}\n" for name, each in self.settings.items()))
        return self

    def read_settings(self):
        """Take the settings from a configuration that something else has written."""
        self.settings = tomllib.loads(self.config.read_text())
        return self

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_csv(path) if path.suffix == ".csv" else content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def night(self, offset, rows=300, **how):
        """Write one date's people, with ids that no other night has."""
        frame = people(rows, seed=1000 + offset, on=day(offset), first_id=(offset + 1) * 10_000_000, **how)
        self.write(f"scores/{day(offset)}.parquet", frame)
        return frame

    def go_live(self, rows=3000, **how):
        self.write("scores/history.parquet", people(rows, **how))
        version = self.ok("fit")
        self.ok("promote", version["version"], "--by", "tester", "--reason", "first version")
        return version

    def run(self, *arguments):
        """In this process, which is much quicker than starting one."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = run_command_line([*map(str, arguments), "--config", str(self.config)])
        return Outcome(status, out.getvalue(), err.getvalue())

    def start(self, *arguments, **how):
        command = [sys.executable, "-m", "fairops", *map(str, arguments), "--config", str(self.config), "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **how)

    def ok(self, *arguments, status=0):
        outcome = self.run(*arguments, "--json")
        assert outcome.status == status, outcome.err or outcome.out[:2000]
        if status in (0, 3):  # any other status prints an error
            assert_has_its_type(arguments[0], outcome.out)
        return outcome.json

    def refused(self, *arguments, status=2, code=None):
        """The error of a command that must fail cleanly and publish nothing."""
        before = self.published()
        outcome = self.run(*arguments, "--json")
        assert outcome.status == status, outcome.err or outcome.out[:2000]
        error = outcome.json["error"]
        assert code is None or error["code"] == code, error
        assert error["remedy"] and error["message"] in outcome.err
        assert self.published() == before
        return error

    def apply(self, offset, *flags):
        return self.ok("apply", "--date", day(offset), *flags)["batches"][0]

    def published(self):
        areas = (self.store / area for area in ("feed", "log", "versions"))
        return {path: path.read_bytes() for area in areas for path in area.rglob("*") if path.is_file()}


def decisions(batch):
    return dict(pl.read_parquet(batch["decisions"], columns=["id", "decision"]).rows())
