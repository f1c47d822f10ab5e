"""A fit in two steps, which may run on different machines and share only the store."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from fairops.config.load import overridden
from fairops.config.settings import FitSettings
from fairops.errors import Refused
from fairops.jobs.aggregate import aggregate, stash, unstash
from fairops.jobs.context import Context
from fairops.jobs.fit import fit_counts
from fairops.store.entries import Stored
from fairops.store.version import Meaning
from fairops.values import Result, digest_of
from fairops.warehouse.sources.request import Window

_START_AGAIN = "Run the fit again from its aggregate step."


def stage_counts(context: Context, window: Window, as_of: dt.date | None, flags: Mapping[str, Any]) -> Result:
    """Returns a reference for `fit_staged`, which describes nobody."""
    settings = overridden(context.config.fit, flags)
    stored = stash(context, aggregate(context, settings, window, as_of))
    return {"counts": stored.as_dict(), "counted_under": _terms(context, settings)}


def fit_staged(context: Context, reference: Result, flags: Mapping[str, Any]) -> Result:
    settings, stored = overridden(context.config.fit, flags), Stored.model_validate(reference["counts"])
    if _terms(context, settings) != reference["counted_under"]:
        raise Refused("config_changed", "The configuration changed after the counts were made.", _START_AGAIN)
    if context.store.files.fetch(stored.key) is None:
        raise Refused("counts_gone", f"{stored.key} is no longer in the store.", _START_AGAIN)
    result = fit_counts(context, unstash(context, stored), settings, stashed=stored)
    # Exact counts describe people, so a copy that no version needs must not stay.
    if context.store.log.state().fitted(result["version"]).counts != stored:
        context.store.files.delete(stored.key)
    return result


def _terms(context: Context, settings: FitSettings) -> str:
    return digest_of(settings.as_dict(), Meaning.of(context.config).as_dict())
