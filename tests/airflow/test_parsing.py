"""The file in dags/, on projects that have no data and no store."""

import re

import pytest

from fairops.airflow.options import DagOptions
from tests.airflow.support import ROOT, in_airflow
from tests.support import Site

pytestmark = pytest.mark.integration

PARSE = f"""
import json, runpy, sys
from airflow.sdk import DAG
from fairops import Refused
from fairops.airflow.factory import dags_of_all, project_dags

def described(dag):
    dag.validate()
    return {{
        "tasks": {{task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}},
        "rules": [task.trigger_rule for task in dag.tasks],
        "cron": getattr(dag.timetable, "expression", None),
        "zone": str(getattr(dag.timetable, "timezone", "")),
        "description": dag.description,
    }}

def refusal(build, *arguments, **options):
    try:
        build(*arguments, **options)
    except Refused as error:
        return str(error)

found = runpy.run_path({str(ROOT / "dags" / "fairops_dags.py")!r}).values()
print(json.dumps({{
    "dags": {{dag.dag_id: described(dag) for dag in found if isinstance(dag, DAG)}},
    "lagging": described(project_dags("a/fairops.toml", lag_days=1)["fairops_Credit_cards_nightly"]),
    "typo": refusal(project_dags, "a/fairops.toml", batch_dedline=5),
    "none": refusal(dags_of_all, "nowhere/*.toml"),
    "engines": sorted({{"duckdb", "polars", "highspy", "matplotlib"}} & set(sys.modules)),
}}))
"""


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    weekdays = {"schedule": "30 2 * * 1-5"}
    Site(folder / "a").configure(
        name="Credit cards", timezone="America/New_York", scores={"source": "${NOT_SET}"}, batches=weekdays
    )
    Site(folder / "b").configure(name="Credit/cards")
    Site(folder / "c").configure(name="typo", scores={"sorce": "x"})
    reference = {"reference_from": "2025-01-01", "reference_to": "2025-01-31"}
    Site(folder / "d").configure(name="watch", scores={"decision": "approved"}, outcomes=None, monitor=reference)
    result = in_airflow(folder, PARSE, FAIROPS_PROJECTS=f"{folder}/*/fairops.toml")
    return result | {"files": {path.name for path in folder.glob("?/*")}}


def test_a_project_has_four_dags(parsed):
    tasks = {name.rpartition("_")[2]: dag["tasks"] for name, dag in parsed["dags"].items() if "Credit" in name}
    assert tasks == {
        "fit": {
            "aggregate": [],
            "fit": ["aggregate"],
            "report": ["fit"],
            "approve": ["report"],
            "promote": ["approve", "report"],
        },
        "nightly": {"wait_for_batch": [], "apply": ["wait_for_batch"]},
        "monitor": {"monitor": [], "no_open_alert": ["monitor"]},
        "audit": {"audit": []},
    }


def test_parsing_touches_no_data_and_loads_no_engine(parsed):
    assert parsed["files"] == {"fairops.toml"} and parsed["engines"] == []


def test_no_task_runs_after_a_failure_to_turn_the_run_green(parsed):
    assert {rule for dag in parsed["dags"].values() for rule in dag["rules"]} == {"all_success"}


def test_schedules_are_in_the_projects_time_zone(parsed):
    nightly = parsed["dags"]["fairops_Credit_cards_nightly"]
    assert (nightly["cron"], nightly["zone"]) == ("30 2 * * 1-5", "America/New_York")
    assert parsed["lagging"]["cron"] == "30 2 * * *"


def test_decisions_made_elsewhere_are_watched_and_never_applied(parsed):
    assert "fairops_watch_fit" not in parsed["dags"]
    assert list(parsed["dags"]["fairops_watch_nightly"]["tasks"]) == ["wait_for_batch", "announce"]


def test_a_broken_project_shows_and_spares_the_others(parsed):
    clash, typo = (dag["description"] for name, dag in parsed["dags"].items() if name.endswith("_broken"))
    assert "Give it another name" in clash and "Did you mean 'source'?" in typo


def test_mistakes_in_the_dag_file_are_named(parsed):
    assert "Did you mean 'batch_deadline'?" in parsed["typo"] and "FAIROPS_PROJECTS" in parsed["none"]


def test_the_dag_file_is_short_and_every_option_is_documented():
    assert len((ROOT / "dags" / "fairops_dags.py").read_text().splitlines()) < 30
    documented = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "airflow.md").read_text(), re.M)
    assert set(DagOptions.model_fields) <= set(documented)
