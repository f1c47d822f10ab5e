import os
import shutil

import pytest

from tests.engines.servers import S3, Azure, Google, PostgreSQL
from tests.support import unavailable

SPARK = {
    "master": "local-cluster[2,1,1024]",
    "settings": {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        # Counts fit through this, and the rows of these tests do not.
        "spark.driver.maxResultSize": "2m",
    },
}


@pytest.fixture(scope="session")
def postgres():
    server = PostgreSQL()
    yield server
    server.close()


@pytest.fixture(scope="session")
def s3_server():
    server = S3()
    yield server
    server.close()


@pytest.fixture(scope="session")
def google_server():
    server = Google()
    yield server
    server.close()


@pytest.fixture(scope="session")
def azure_server(tmp_path_factory):
    server = Azure(tmp_path_factory.mktemp("azurite"))
    yield server
    server.close()


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    """Two executor processes. fairops finds this context running and uses it."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        unavailable("Spark needs Java, which is not installed")
    from pyspark.sql import SparkSession

    scratch = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_WORKER_DIR", str(scratch / "work"))
        quiet = {"spark.ui.enabled": "false", "spark.log.level": "OFF", "spark.sql.warehouse.dir": str(scratch)}
        session = SparkSession.builder.master(SPARK["master"]).config(map=SPARK["settings"] | quiet).getOrCreate()
        yield session
        session.stop()
