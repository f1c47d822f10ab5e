"""Starts the engine that a project's configuration asks for."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from fairops.config.settings import Config
from fairops.warehouse.engines.engine import Engine


def start_engine(config: Config, shared_folder: Callable[[], AbstractContextManager[Path]]) -> Engine:
    """Return a new engine. `shared_folder` makes a private folder that an engine's other machines see too."""
    # Each is imported only if it is used, because their libraries are slow to load.
    if config.spark:
        from fairops.warehouse.engines.spark import Spark

        return Spark(config.spark, config.timezone, shared_folder)
    from fairops.warehouse.engines.servers import WithServers
    from fairops.warehouse.opening import list_configured_requests

    return WithServers(config.timezone, config.memory_gb, list_configured_requests(config))
