"""What can be checked without an engine. tests/test_packaging.py runs the image's install steps."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.airflow.support import ROOT
from tests.support import unavailable

DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()
COMPOSE = ROOT / "docker" / "compose.yaml"
SECRETS = ("ADMIN_PASSWORD", "POSTGRES_PASSWORD", "API_SECRET_KEY", "JWT_SECRET", "FERNET_KEY")


def make_env(projects, output):
    command = [sys.executable, ROOT / "docker" / "make_env.py", projects, "--output", output]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def values_in(env_file):
    return dict(re.findall(r"^(\w+)='(.*)'$", env_file.read_text(), re.M))


@pytest.fixture
def compose():
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]) and not subprocess.run([*command, "version"], capture_output=True).returncode:
            break
    else:
        unavailable("neither docker-compose nor the compose plugin of docker is on PATH")
    environment = {name: value for name, value in os.environ.items() if name not in SECRETS}

    def config(env_file):
        arguments = ["--file", COMPOSE, "--env-file", env_file, "config", "--format", "json"]
        return subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True, timeout=120)

    return config


def test_images_are_pinned_and_nothing_runs_as_root():
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    images = [*re.findall(r"^FROM (\S+)", DOCKERFILE, re.M), services["postgres"]["image"]]
    assert all(re.search(r":\d+\.\d+", image) for image in images)
    assert re.findall(r"^USER (\S+)", DOCKERFILE, re.M) == ["50000"]
    assert {service["user"] for service in services.values()} == {"postgres", "${AIRFLOW_UID:-50000}:0"}


def test_all_that_the_image_copies_exists_and_is_let_through():
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    copied = {source for line in re.findall(r"^COPY (?!--from)(.*)", DOCKERFILE, re.M) for source in line.split()[:-1]}
    assert copied == allowed
    assert all((ROOT / source).exists() for source in copied)


def test_secrets_are_random_private_and_never_replaced(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert make_env(tmp_path, first).returncode == make_env(tmp_path, second).returncode == 0
    written = values_in(first)
    assert len({each[name] for each in (written, values_in(second)) for name in SECRETS}) == 2 * len(SECRETS)
    assert written["AIRFLOW_UID"] != "0" and first.stat().st_mode & 0o077 == 0
    assert make_env(tmp_path, first).returncode != 0 and values_in(first) == written


def test_compose_accepts_the_file_and_publishes_one_port_on_loopback(compose, tmp_path):
    make_env(tmp_path, tmp_path / "env")
    done = compose(tmp_path / "env")
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    ports = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert ports == [("api-server", "127.0.0.1")]
    mounting = {name for name, service in services.items() for each in service["volumes"] if each["type"] == "bind"}
    assert mounting == {"scheduler", "dag-processor"}


def test_a_projects_variables_reach_its_tasks_and_no_other_service(compose, tmp_path):
    make_env(tmp_path, env := tmp_path / "env")
    env.write_text(f"{env.read_text()}FAIROPS_SALT='our salt'\nWAREHOUSE_URL='postgresql://w'\n")
    services = json.loads(compose(env).stdout)["services"]
    having = {name: each["environment"] for name, each in services.items() if "FAIROPS_SALT" in each["environment"]}
    assert {name: (each["FAIROPS_SALT"], each["WAREHOUSE_URL"]) for name, each in having.items()} == {
        "scheduler": ("our salt", "postgresql://w")
    }


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(compose, tmp_path, secret):
    env = tmp_path / "env"
    make_env(tmp_path, env)
    env.write_text(re.sub(rf"^{secret}=.*\n", "", env.read_text(), flags=re.M))
    done = compose(env)
    assert done.returncode != 0 and secret in done.stderr
