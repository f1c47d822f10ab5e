"""The `versions` and `show` jobs: they say what has been fitted, and what has been in force."""

import datetime as dt

from fairops.jobs.context import Context
from fairops.results.versions import (
    BandInfo,
    EvidenceInfo,
    GroupEvidenceInfo,
    PromotionInfo,
    RejectionInfo,
    RuleInfo,
    ShowResult,
    VersionInfo,
    VersionOrigin,
    VersionsResult,
    VersionSummary,
)
from fairops.store.entries import Promoted, Rejected, RolledBack
from fairops.store.state import State
from fairops.store.version import Version


def list_versions(context: Context, day: dt.date | None = None) -> VersionsResult:
    """Return every version, promotion and rejection, and the version in force on a date or else on the next night."""
    state = context.store.state
    return {
        "versions": [_summarize(context.store.load_version(number)) for number in state.versions],
        "promotions": list_promotions(state),
        "rejections": [entry.dump_as(RejectionInfo) for entry in state.entries if isinstance(entry, Rejected)],
        "in_force": find_version_in_force(context, day),
    }


def find_version_in_force(context: Context, day: dt.date | None = None) -> int | None:
    """Return the number of the version that decides a date, which by default is the next night."""
    state = context.store.state
    promotion = state.find_in_force(day or state.next_date or context.config.today())
    return promotion.version if promotion else None


def list_promotions(state: State) -> list[PromotionInfo]:
    """Return the log's promotions and rollbacks, oldest first."""
    return [entry.dump_as(PromotionInfo) for entry in state.entries if isinstance(entry, Promoted | RolledBack)]


def show(context: Context, number: int) -> ShowResult:
    """Return a stored version, and where its file is."""
    stored = context.store.state.get_fit_entry(number).file
    return {**describe_version(context.store.load_version(number)), "path": context.store.files.locate(stored.key)}


def describe_version(version: Version) -> VersionInfo:
    """Return a version with its evidence at the top level, and each group's rule beside its rates."""
    return {
        **version.dump_as(VersionOrigin),
        **version.evidence.dump_as(EvidenceInfo),
        "groups": [
            {
                **evidence.dump_as(GroupEvidenceInfo),
                **rule.dump_as(RuleInfo),
                "bands": [band.dump_as(BandInfo) for band in rule.bands()],
            }
            for evidence, rule in zip(version.evidence.groups, version.predictor.rules, strict=True)
        ],
        "single_threshold": version.predictor.single_threshold.dump_as(RuleInfo),
        "pooled": version.predictor.grouping.pooled,
    }


def _summarize(version: Version) -> VersionSummary:
    """Return a version's line in the list of versions."""
    origin = version.dump_as(VersionOrigin)
    return {
        "version": origin["version"],
        "created_at": origin["created_at"],
        "settings": origin["settings"],
        "data": origin["data"],
        "notes": origin["notes"],
        "expected_loss": version.evidence.expected_loss,
        "randomized_share": version.evidence.randomized_share,
        "gaps": version.evidence.gaps,
        "trivial": version.evidence.trivial,
    }
