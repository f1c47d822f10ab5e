"""Solves a fit on counts, and stores the result as a version. It never promotes."""

import datetime as dt

from fairops import __version__
from fairops.config.settings import FitSettings
from fairops.core.fit.derive import Derivation
from fairops.core.fit.evidence import build_evidence
from fairops.core.fit.smoothing import smooth
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import Aggregate, aggregate, save_counts
from fairops.jobs.fit.baseline import build_history
from fairops.jobs.fit.estimated import refuse_settings_that_need_known_groups
from fairops.jobs.fit.notes import compose_notes
from fairops.jobs.versions import show
from fairops.results.versions import FitResult
from fairops.store.entries import Fitted, Stored
from fairops.store.files import RESTRICTED, make_random_name
from fairops.store.monitoring_files import encode_history
from fairops.store.state import State
from fairops.store.version import FitData, Meaning, Version
from fairops.values import compute_digest
from fairops.warehouse.sources.request import Window


def fit(context: Context, window: Window, as_of: dt.date | None, settings: FitSettings) -> FitResult:
    """Count the scores of some dates, and store the best rule for them as a version."""
    return fit_counts(context, aggregate(context, settings, window, as_of, by_night=True), settings)


def fit_counts(context: Context, counted: Aggregate, settings: FitSettings, saved: Stored | None = None) -> FitResult:
    """Solve on these counts and store the result as a new version, unless the store has the same version already.

    `saved` is the file in which an earlier task left these counts.
    """
    draft = draft_version(context, counted, settings)
    identity = _compute_identity(draft)
    # Counting can take long enough for a purge to land meanwhile.
    if _find_by_identity(context.store.log.refresh(), identity) is None:
        entry = _store_version(context, draft, identity, counted, saved)
        if entry:
            return {**show(context, entry.version), "new": True}
    number = _find_by_identity(context.store.state, identity)
    return {**show(context, number or 0), "new": False}


def draft_version(context: Context, counted: Aggregate, settings: FitSettings) -> Version:
    """Solve on these counts, and return a version that is not stored and has no number yet."""
    refuse_settings_that_need_known_groups(context.config, settings)
    context.progress("Solving")
    derivation = Derivation(counted.counts, settings, counted.accepted_only)
    evidence = build_evidence(derivation)
    return Version(
        version=0,
        name=context.config.name,
        created_at=dt.datetime.now(dt.UTC).replace(microsecond=0),
        code_version=__version__,
        settings=derivation.settings,
        meaning=Meaning.of(context.config),
        data=counted.data,
        counts_digest=counted.counts.digest,
        notes=[*counted.data.estimated, *compose_notes(derivation, evidence, counted.data)],
        predictor=derivation.predictor,
        evidence=evidence,
    )


def _store_version(
    context: Context, draft: Version, identity: str, counted: Aggregate, saved: Stored | None
) -> Fitted | None:
    """Store a draft's files and commit it under the next number. Return None if another job committed it first."""
    store = context.store
    history = _save_history(context, draft, counted)
    smoothed = _may_describe_purged_people(store.state, counted.data)
    if smoothed:
        counts = save_counts(context, Aggregate(smooth(counted.counts), counted.data))
        draft = draft.without_figures_of(counted.counts.small_groups)
    else:
        counts = saved or save_counts(context, counted)
    version_files: list[Stored] = []  # one for each attempt to commit, since the file holds the version's number

    def build_entry(state: State) -> Fitted | None:
        if _find_by_identity(state, identity):
            return None
        number = len(state.versions) + 1
        # A tiny group's thresholds lie near its members' scores, and its rates tell their outcomes.
        file = store.keep_version(draft.but(version=number), restricted=counted.counts.has_small_group)
        version_files.append(file)
        return Fitted(version=number, identity=identity, file=file, counts=counts, history=history, smoothed=smoothed)

    entry = store.log.append(build_entry)
    if entry:
        unused = version_files[:-1]
    else:
        unused = list(version_files)
        if history:
            unused.append(history)
        if counts != saved:
            unused.append(counts)
    for stored in unused:
        store.files.delete(stored.key)
    return entry


def _save_history(context: Context, draft: Version, counted: Aggregate) -> Stored | None:
    """Store how the fit's nights varied, if they were counted by date."""
    if not counted.nights:
        return None
    table = encode_history(build_history(draft, counted, counted.nights))
    return context.store.keep_bytes(f"{RESTRICTED}/history/{make_random_name()}.parquet", table)


def _may_describe_purged_people(state: State, data: FitData) -> bool:
    """Return whether exact counts reach back to purged dates, whose people the source may still hold."""
    return data.first_date is not None and data.first_date < state.history_purged_before and not data.epsilon


def _compute_identity(draft: Version) -> str:
    """Return a digest of everything that changes a version's results, by which a repeated fit is recognized."""
    parts = draft.model_dump(mode="json", include={"settings", "meaning", "counts_digest", "predictor"})
    # Versions that were stored before these settings existed must keep their identity.
    for name in ("randomize", "reference"):
        if parts["settings"][name] == FitSettings.model_fields[name].default:
            del parts["settings"][name]
    # Each private fit spends privacy, so each is a version of its own.
    nonce = make_random_name() if draft.data.epsilon else None
    return compute_digest(parts, draft.data.model, draft.data.observed_for, nonce)


def _find_by_identity(state: State, identity: str) -> int | None:
    """Return the number of the stored version that has this identity, or None."""
    return next((entry.version for entry in state.versions.values() if entry.identity == identity), None)
