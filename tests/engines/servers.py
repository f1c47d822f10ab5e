"""Real servers on 127.0.0.1. Where one cannot be had its tests skip, except in CI."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from fairops.demo.airflow.home import find_free_port
from tests.support import unavailable

PASSWORD = "hunter2"


class PostgreSQL:
    def __init__(self):
        folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))
        if not initdb:
            unavailable("PostgreSQL's server is not installed")
        self.programs, self.port = Path(initdb).parent, find_free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="fairops-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        self.user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        login = ("--username", "tester", "--auth", "scram-sha-256", "--pwfile", "password")
        self._run("initdb", "-D", "data", "--encoding", "UTF8", "--locale", "C", "--no-sync", *login)
        certificate = ["req", "-new", "-x509", "-nodes", "-subj", "/CN=127.0.0.1", "-out", "data/server.crt"]
        self._run(shutil.which("openssl"), *certificate, "-keyout", "data/server.key")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c ssl=on"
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


class Pooler:
    """pgbouncer in transaction mode, with one server connection that every client gets in turn."""

    def __init__(self, postgres):
        if not (program := shutil.which("pgbouncer", path=f"/usr/sbin{os.pathsep}{os.environ['PATH']}")):
            unavailable("pgbouncer is not installed")
        port = find_free_port()
        (postgres.folder / "users").write_text(f'"tester" "{PASSWORD}"')
        (postgres.folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        self.url = postgres.url.replace(str(postgres.port), str(port))
        self.process = started([program, "pooler.ini"], port, cwd=postgres.folder, user=postgres.user)

    def close(self):
        self.process.kill()
        self.process.wait()


def started(command, port, **how):
    """A server's process, once it takes connections."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **how)
    for _ in range(600):
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return process
        except OSError:
            time.sleep(0.1)
    process.kill()
    return pytest.fail(f"{command[0]} did not start")


class Azure:
    """Microsoft's Azurite, with an account of our own."""

    def __init__(self, folder):
        if not (program := shutil.which("azurite-blob")):
            unavailable("Azurite is not installed")
        port, key = find_free_port(), base64.b64encode(PASSWORD.encode() * 8).decode()
        endpoint = f"http://127.0.0.1:{port}/tester"
        flags = ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence", "--disableTelemetry"]
        environment = os.environ | {"AZURITE_ACCOUNTS": f"tester:{key}"}
        self.process = started([program, *flags, "--skipApiVersionCheck"], port, cwd=folder, env=environment)
        self.connection = f"DefaultEndpointsProtocol=http;AccountName=tester;AccountKey={key};BlobEndpoint={endpoint}"
        self.variables = {
            "AZURE_STORAGE_ACCOUNT_NAME": "tester",
            "AZURE_STORAGE_ACCOUNT_KEY": key,
            "AZURE_STORAGE_ENDPOINT": endpoint,
            "AZURE_ALLOW_HTTP": "true",
        }

    def new_bucket(self):
        from azure.storage.blob import BlobServiceClient

        BlobServiceClient.from_connection_string(self.connection).create_container(name := f"b{uuid.uuid4().hex}")
        return f"az://{name}"

    def close(self):
        self.process.kill()
        self.process.wait()


class S3:
    def __init__(self):
        self.endpoint = f"http://127.0.0.1:{(port := find_free_port())}"
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        self.process = started(command, port)
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self):
        self.client().create_bucket(Bucket=(name := f"b{uuid.uuid4().hex}"))
        return f"s3://{name}"

    def client(self):
        import boto3

        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": PASSWORD}
        return boto3.client("s3", endpoint_url=self.endpoint, region_name="us-east-1", **keys)

    def close(self):
        self.process.kill()
        self.process.wait()


class Google:
    def __init__(self):
        self.endpoint = f"http://127.0.0.1:{(port := find_free_port())}"
        command = [sys.executable, "-m", "tests.engines.google_emulator", str(port)]
        self.process = started(command, port, cwd=Path(__file__).parents[2])
        # With these, the client asks nobody for a token.
        account = {"gcs_base_url": self.endpoint, "disable_oauth": True}
        account |= {"client_email": "", "private_key": "", "private_key_id": ""}
        self.variables = {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account), "GOOGLE_ALLOW_HTTP": "true"}

    def new_bucket(self):
        import httpx

        body = {"name": f"b{uuid.uuid4().hex}"}
        httpx.post(f"{self.endpoint}/storage/v1/b?project=test", json=body, trust_env=False).raise_for_status()
        return f"gs://{body['name']}"

    def close(self):
        self.process.kill()
        self.process.wait()
