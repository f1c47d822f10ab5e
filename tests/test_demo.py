import datetime as dt
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fairops import Project, Refused
from fairops.config.load import load
from fairops.demo.project_folder import create_demo_folder, open_demo_folder
from fairops.demo.story import run_demo
from tests.airflow.support import processes_of
from tests.support import day


def assert_found_the_planted_drift(result):
    [incident] = result["incidents"]
    assert incident["group"] == result["planted_drift"]["group"]
    assert incident["opened"] >= result["planted_drift"]["from"]
    assert "score_drift" in incident["kinds"]
    assert "<html" in Path(result["report"]).read_text()


@pytest.mark.integration
def test_the_story_without_airflow_leaves_a_sound_project(tmp_path):
    lines = []
    result = run_demo(tmp_path / "demo", False, lines.append)
    assert_found_the_planted_drift(result)
    story = "\n".join(lines)
    assert "SIMULATED" in lines[0] and "without their DAGs" in story and result["report"] in story
    assert len(story.splitlines()) < 50

    project = Project(result["config"])
    status = project.status(as_of=result["nights"][-1])
    assert (status["version"], status["missing_nights"], status["undelivered_messages"]) == (1, [], 0)
    assert project.verify()["problems"] == [] and project.check()["problems"] == []
    in_a_year = dt.date.today() + dt.timedelta(365)
    assert project.fit(as_of=in_a_year)["data"]["last_date"] == result["nights"][-1]
    assert load(result["config"]).monitor.notify == []

    def has_outcomes_to_judge(night):
        checks = project.monitor(night, replay=True)["nights"][0]["checks"]
        return any(check["kind"] == "roc_drift" and check["value"] is not None for check in checks)

    assert not has_outcomes_to_judge(result["nights"][0]) and has_outcomes_to_judge(result["nights"][-1])


@pytest.mark.integration
def test_the_fit_and_the_last_night_run_as_dags_apart_from_the_users_airflow(tmp_path):
    theirs = tmp_path / "their-airflow"
    own_airflow = {"AIRFLOW_HOME": str(theirs), "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{theirs}.db"}
    done = subprocess.run(
        [sys.executable, "-m", "fairops", "demo", "a demo", "--json"],
        cwd=tmp_path,
        env=os.environ | own_airflow,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert_found_the_planted_drift(result)
    assert result["dag_runs"] == {
        "fairops_demo_fit": dict.fromkeys(["aggregate", "fit", "report", "approve", "promote"], "success"),
        "fairops_demo_nightly": {"wait_for_batch": "success", "apply": "success"},
        "fairops_demo_monitor": {"monitor": "success", "no_open_alert": "failed"},
    }
    assert Project(result["config"]).status()["last_monitored"] == result["nights"][-1]
    assert [path.name for path in tmp_path.iterdir()] == ["a demo"]
    assert not processes_of(tmp_path / "a demo" / "airflow")


def test_a_folder_that_the_demo_did_not_make_is_left_alone(live):
    before = live.published(), live.config.read_text()
    assert live.refused("demo", live.folder)["code"] == "not_empty"
    assert live.refused("demo", live.config)["code"] == "no_access"
    assert (live.published(), live.config.read_text()) == before


def test_a_second_demo_replaces_only_what_the_first_made(tmp_path):
    with create_demo_folder(tmp_path, day(0)) as lender:
        lender.write_day(day(0))
    (tmp_path / "notes.txt").write_text("mine")
    with create_demo_folder(tmp_path, day(5)):
        assert not (tmp_path / "scores").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with open_demo_folder(tmp_path) as lender:
        assert lender.first_night == day(5)


def test_a_demo_that_was_edited_or_is_running_is_not_replaced(tmp_path):
    today = dt.date.today()
    with (
        create_demo_folder(tmp_path, today),
        pytest.raises(Refused, match="is running") as running,
        create_demo_folder(tmp_path, today),
    ):
        pass
    assert running.value.code == "in_use"
    (tmp_path / "fairops.toml").write_text('name = "real"')
    with pytest.raises(Refused, match="has been edited") as edited, create_demo_folder(tmp_path, today):
        pass
    assert edited.value.code == "not_empty"
    assert (tmp_path / "fairops.toml").read_text() == 'name = "real"'
