"""fairops as users install it. The tests share one new environment, and Airflow enters it last."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration
ROOT = Path(__file__).parents[1]


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    # Compiling every installed module would take longer than all the rest. To pip, 0 here means "do not compile".
    environment |= {"PIP_NO_COMPILE": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the sources as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("fairops", "sql", "dags", "docker"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".env"))
    for name in ("pyproject.toml", "README.md", "constraints.txt", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*settings, "commit", "--no-verify", "-m", "Sources"]):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder


def install(venv, requirement):
    pip = [venv / "bin" / "python", "-m", "pip", "--quiet"]
    run(*pip, "uninstall", "--yes", "fairops", cwd=venv)
    run(*pip, "install", "--constraint", ROOT / "constraints.txt", requirement, cwd=venv)


def test_a_wheel_holds_the_queries_and_runs_the_demo_without_airflow(clone, venv, tmp_path):
    run(venv / "bin" / "python", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {f"fairops/{query.relative_to(ROOT)}" for query in (ROOT / "sql").rglob("*.sql")} | {
        "fairops/py.typed"
    } <= names
    install(venv, wheel)
    story = run(venv / "bin" / "fairops", "demo", cwd=tmp_path)
    assert "SIMULATED" in story and "Airflow is not installed" in story and "5. The alert." in story
    assert Path(re.search(r"The audit report: (.*)", story)[1]).is_file()


def test_an_install_from_a_git_url_runs_the_demo(clone, venv, tmp_path):
    install(venv, f"git+{clone.as_uri()}")
    [origin] = venv.glob("lib/*/site-packages/fairops-*.dist-info/direct_url.json")
    assert json.loads(origin.read_text())["vcs_info"]["vcs"] == "git"
    result = json.loads(run(venv / "bin" / "fairops", "demo", "--json", cwd=tmp_path))
    assert (result["simulated"], result["airflow"], result["dag_runs"]) == (True, False, {})
    assert [incident["group"] for incident in result["incidents"]] == [result["planted_drift"]["group"]]


def test_the_images_install_steps_give_an_airflow_that_loads_the_dags(clone, venv, site, tmp_path):
    path = f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
    run("sh", "docker/install.sh", venv, cwd=clone, PATH=path)
    unset = [word for name in os.environ if name.startswith("AIRFLOW") for word in ("-u", name)]
    home = ["env", *unset, f"AIRFLOW_HOME={tmp_path}", f"FAIROPS_PROJECTS={site.config}", "ADMIN_PASSWORD=o'k\"1"]
    version = run(*home, "sh", clone / "docker" / "entrypoint.sh", "version", cwd=tmp_path, PATH=path).split()[-1]
    assert f"apache-airflow=={version}\n" in (ROOT / "constraints.txt").read_text()
    assert json.loads((tmp_path / "passwords.json").read_text()) == {"admin": "o'k\"1"}
    code = "import psycopg, runpy, sys; print(*runpy.run_path(sys.argv[1]))"
    names = run(*home, "python", "-c", code, clone / "dags" / "fairops_dags.py", cwd=tmp_path, PATH=path).split()
    assert {f"fairops_test_{verb}" for verb in ("fit", "nightly", "monitor", "audit")} <= set(names)
