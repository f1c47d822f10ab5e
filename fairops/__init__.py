"""Equality of opportunity in production.

`audit`, `compare`, `alternatives` and `fit` work on a table in memory. `Project` runs the commands on a fairops.toml
and its store, and the modules of `fairops.results`, such as `fairops.results.audit`, have the types of their results.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fairops.errors import FairopsError, Refused, TryLater

if TYPE_CHECKING:
    from fairops.api.frames import Predictor, fit
    from fairops.api.notebook import alternatives, audit, compare
    from fairops.api.project import Project

__version__ = "0.1.0"
__all__ = ["FairopsError", "Predictor", "Project", "Refused", "TryLater", "alternatives", "audit", "compare", "fit"]

_HOMES = {
    "alternatives": "notebook",
    "audit": "notebook",
    "compare": "notebook",
    "fit": "frames",
    "Predictor": "frames",
    "Project": "project",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `--help` and DAG parsing do not pay for the engines.
        if name not in _HOMES:
            raise AttributeError(f"module 'fairops' has no attribute {name!r}")
        return getattr(import_module(f"fairops.api.{_HOMES[name]}"), name)
