import os
import shutil
import sys

import pytest

from fairops.warehouse.engines import spark_parts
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
# Each statement here runs once on a few rows, so optimizing its code costs three JVMs more than it saves.
_JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
_FOR_SMALL_TABLES = {
    "spark.driver.extraJavaOptions": _JAVA_OPTIONS,
    "spark.executor.extraJavaOptions": _JAVA_OPTIONS,
    # Every command has a session of its own. These let it use the code that Spark generated for earlier ones.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",
}
# For a test whose every command starts a Spark of its own.
SMALL_LOCAL_SPARK = {"master": "local[2]", "settings": SPARK["settings"] | _FOR_SMALL_TABLES}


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
        patch.setattr(spark_parts, "LEAST_ROWS_OF_A_PART", 10)  # so that every test's records are in parts
        patch.setenv("PYSPARK_PYTHON", sys.executable)  # as fairops does when it starts the context itself
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_WORKER_DIR", str(scratch / "work"))
        quiet = {"spark.ui.enabled": "false", "spark.log.level": "OFF", "spark.sql.warehouse.dir": str(scratch)}
        settings = SPARK["settings"] | _FOR_SMALL_TABLES | quiet
        session = SparkSession.builder.master(SPARK["master"]).config(map=settings).getOrCreate()
        yield session
        session.stop()
