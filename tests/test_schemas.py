"""The JSON Schemas that the package ships, checked by an independent validator."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest
import typer
from jsonschema import Draft202012Validator

from fairops.cli.app import app
from fairops.config.settings import FitSettings
from fairops.core.drift.checks import Check
from fairops.core.fit.version_evidence import Evidence, GroupEvidence
from fairops.provenance import SourceRead
from fairops.results.common import SourceReadInfo
from fairops.results.monitoring import CheckInfo
from fairops.results.versions import DataInfo, EvidenceInfo, GroupEvidenceInfo, MeaningInfo, SettingsInfo
from fairops.schemas import RESULT_TYPES, generate_schemas
from fairops.store.version import FitData, Meaning
from tests.support import day

ROOT = Path(__file__).parents[1]


def read_schema(name):
    return json.loads(files("fairops.schemas").joinpath(name).read_text(encoding="utf-8"))


def list_errors(schema, value):
    return [error.message for error in Draft202012Validator(schema).iter_errors(value)]


def test_the_shipped_schemas_are_those_of_the_types():
    for name, text in generate_schemas().items():
        assert read_schema(name) == json.loads(text), "Run `make schemas`."
        Draft202012Validator.check_schema(json.loads(text))


def test_every_command_has_a_type():
    assert RESULT_TYPES.keys() == typer.main.get_command(app).commands.keys()


@pytest.mark.parametrize(
    ("stored", "result", "given_apart"),
    [
        (FitSettings, SettingsInfo, set()),
        (Meaning, MeaningInfo, set()),
        (FitData, DataInfo, set()),
        (Evidence, EvidenceInfo, {"groups"}),
        (GroupEvidence, GroupEvidenceInfo, set()),
        (Check, CheckInfo, set()),
        (SourceRead, SourceReadInfo, set()),
    ],
)
def test_a_result_has_every_field_of_the_value_that_it_shows(stored, result, given_apart):
    assert stored.model_fields.keys() - given_apart == result.__annotations__.keys()


def test_results_fit_the_schema_of_their_command_and_no_other(live):
    live.night(0)
    definitions = read_schema("results.json")["$defs"]
    results = {
        "apply": live.ok("apply", "--date", day(0)),
        "monitor": live.ok("monitor", "--date", day(0)),
        "audit": live.ok("audit"),
        "show": live.ok("show", 1),
        "error": live.run("show", 9, "--json").json,
    }
    for name in results:
        schema = {"$ref": f"#/$defs/{name}", "$defs": definitions}
        assert [command for command, result in results.items() if not list_errors(schema, result)] == [name]


def test_the_configurations_schema_takes_the_examples_and_names_a_slip():
    schema = read_schema("config.json")
    examples = [tomllib.loads(path.read_text()) for path in ROOT.glob("examples/*/fairops.toml")]
    assert examples and [list_errors(schema, example) for example in examples] == [[] for _ in examples]
    assert list_errors(schema, examples[0] | {"fit": {"tolerence": 0.1}}) == [
        "Additional properties are not allowed ('tolerence' was unexpected)"
    ]
