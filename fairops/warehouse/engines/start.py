"""Starts the engine that a project's configuration asks for."""

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from fairops.buckets import is_bucket
from fairops.config.secrets import expand_variables
from fairops.config.settings import Config, SparkSettings
from fairops.errors import Refused
from fairops.scratch import make_shared_folder
from fairops.warehouse.engines.engine import Engine


def start_engine(config: Config, staging_folder: Callable[[], AbstractContextManager[Path]]) -> Engine:
    """Return a new engine. `staging_folder` makes a private folder in the store, or for a bucket, in TMPDIR."""
    # Each is imported only if it is used, because their libraries are slow to load.
    if config.spark:
        from fairops.warehouse.engines.spark import Spark

        return Spark(config.spark, config.timezone, partial(_make_shared_folder, config, config.spark, staging_folder))
    from fairops.warehouse.engines.servers import WithServers
    from fairops.warehouse.opening import list_configured_requests

    return WithServers(config.timezone, config.memory_gb, list_configured_requests(config))


def _make_shared_folder(
    config: Config, spark: SparkSettings, staging_folder: Callable[[], AbstractContextManager[Path]]
) -> AbstractContextManager[Path]:
    """Return a context that gives a private folder which Spark's executors see too."""
    if spark.shared_folder:
        # A folder of our own inside the user's, because whatever is old in it gets removed.
        parent = config.folder / expand_variables(spark.shared_folder) / "fairops-copies"
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return make_shared_folder(parent, uuid.uuid4().hex[:12])
    if is_bucket(expand_variables(config.store)) and not expand_variables(spark.master).startswith("local"):
        raise Refused(
            "bad_config",
            "Spark's driver must copy a source for the executors, and the store is no folder that they could share.",
            'Set spark.shared_folder to a folder that they all mount, or read it by a connector or source = "spark".',
        )
    return staging_folder()
