"""Versions and show: what has been fitted, and what has been in force."""

import datetime as dt

from fairops.jobs.context import Context
from fairops.store.entries import Promoted, Rejected, RolledBack
from fairops.store.state import State
from fairops.store.version import Version
from fairops.values import Result


def versions(context: Context, day: dt.date | None = None) -> Result:
    """`in_force` is for the given date, else for the next night."""
    state = context.store.log.state()
    return {
        "versions": [_summary(context.store.version(number)) for number in state.versions],
        "promotions": promotion_log(state),
        "rejections": [entry.as_dict() for entry in state.entries if isinstance(entry, Rejected)],
        "in_force": version_in_force(context, day),
    }


def version_in_force(context: Context, day: dt.date | None = None) -> int | None:
    state = context.store.log.state()
    promotion = state.in_force(day or state.next_date or context.config.today())
    return promotion.version if promotion else None


def promotion_log(state: State) -> list[Result]:
    return [entry.as_dict() for entry in state.entries if isinstance(entry, Promoted | RolledBack)]


def describe(context: Context, number: int) -> Result:
    stored = context.store.log.state().fitted(number).file
    return described(context.store.version(number)) | {"path": context.store.files.location(stored.key)}


def described(version: Version) -> Result:
    """The version with its evidence at the top level, and each group's rule beside its rates."""
    evidence = version.evidence.as_dict()
    evidence["groups"] = [
        group | rule.as_dict() | {"bands": [band.as_dict() for band in rule.bands()]}
        for group, rule in zip(evidence["groups"], version.predictor.rules, strict=True)
    ]
    return (
        version.model_dump(mode="json", exclude={"format", "predictor", "evidence"})
        | evidence
        | {
            "single_threshold": version.predictor.single_threshold.as_dict(),
            "pooled": version.predictor.grouping.pooled,
        }
    )


def _summary(version: Version) -> Result:
    return version.model_dump(
        mode="json", include={"version", "created_at", "settings", "data", "notes"}
    ) | version.evidence.model_dump(mode="json", include={"expected_loss", "randomized_share", "gaps", "trivial"})
