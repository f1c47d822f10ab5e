"""Real servers on 127.0.0.1. Where one cannot be had its tests skip, except in CI."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

from fairops.airflow.local.home import free_port
from tests.support import unavailable

PASSWORD = "hunter2"


class PostgreSQL:
    def __init__(self):
        folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))
        if not initdb:
            unavailable("PostgreSQL's server is not installed")
        self.programs, self.port = Path(initdb).parent, free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="fairops-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        self.user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        login = ("--username", "tester", "--auth", "scram-sha-256", "--pwfile", "password")
        self._run("initdb", "-D", "data", "--encoding", "UTF8", "--locale", "C", "--no-sync", *login)
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-w", "-m", "immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def sql(self, statement, parameters=None):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def load(self, table, frame):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(self.url) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(table, frame.to_arrow(), mode="replace")
            connection.commit()

    def _run(self, program, *arguments):
        subprocess.run(
            [self.programs / program, *arguments], cwd=self.folder, user=self.user, check=True, capture_output=True
        )


class S3:
    def __init__(self):
        self.endpoint = f"http://127.0.0.1:{(port := free_port())}"
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for _ in range(600):
            try:
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.endpoint}/moto-api/").close()
                return
            except OSError:
                time.sleep(0.1)
        self.close()
        pytest.fail("the S3 server did not start")

    def client(self):
        import boto3

        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": PASSWORD}
        return boto3.client("s3", endpoint_url=self.endpoint, region_name="us-east-1", **keys)

    def close(self):
        self.process.kill()
        self.process.wait()
