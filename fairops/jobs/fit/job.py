"""Fit: counts into a stored version. It never promotes."""

import datetime as dt

from fairops import __version__
from fairops.config.settings import FitSettings
from fairops.core.fit.derive import Derivation
from fairops.core.fit.evidence import build_evidence
from fairops.core.fit.smoothing import smooth
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import Aggregate, aggregate, stash
from fairops.jobs.fit.baseline import history_of
from fairops.jobs.fit.notes import notes_on
from fairops.jobs.versions import show
from fairops.results.versions import FitResult
from fairops.store.entries import Fitted, Stored
from fairops.store.files import RESTRICTED, unique
from fairops.store.monitoring import history_table
from fairops.store.state import State
from fairops.store.version import Meaning, Version
from fairops.values import digest_of
from fairops.warehouse.sources.request import Window


def fit(context: Context, window: Window, as_of: dt.date | None, settings: FitSettings) -> FitResult:
    """Count the scores of some dates, and store the best rule for them as a version."""
    return fit_counts(context, aggregate(context, settings, window, as_of, by_night=True), settings)


def fit_counts(context: Context, counted: Aggregate, settings: FitSettings, stashed: Stored | None = None) -> FitResult:
    """`stashed` is where an earlier task left these counts."""
    store = context.store
    draft = drafted(context, counted, settings)
    identity = _identity(draft)
    # Counting can take long enough for a purge to land meanwhile.
    known = _with_identity(store.log.refresh(), identity)
    if known is None:
        history = None
        if counted.nights:
            table = history_table(history_of(draft, counted, counted.nights))
            history = store.keep_bytes(f"{RESTRICTED}/history/{unique()}.parquet", table)
        # The source may still hold people whom the store has purged.
        first, purged_before = counted.data.first_date, store.state.history_purged_before
        if smoothed := bool(first and first < purged_before and not counted.data.epsilon):
            counts = stash(context, Aggregate(smooth(counted.counts), counted.data))
            draft = draft.without_figures_of(counted.counts.small_groups)
        else:
            counts = stashed or stash(context, counted)
        attempts: list[Stored] = []

        def entry_for(state: State) -> Fitted | None:
            if _with_identity(state, identity):
                return None
            number = len(state.versions) + 1
            # A tiny group's thresholds lie near its members' scores, and its rates tell their outcomes.
            attempts.append(store.keep_version(draft.but(version=number), restricted=counted.counts.has_small_group))
            return Fitted(
                version=number, identity=identity, file=attempts[-1], counts=counts, history=history, smoothed=smoothed
            )

        entry = store.log.append(entry_for)
        unused = attempts[:-1] if entry else [*attempts, history, None if counts == stashed else counts]
        for lost in filter(None, unused):
            store.files.delete(lost.key)
        if entry:
            return {**show(context, entry.version), "new": True}
    number = _with_identity(store.state, identity)
    return {**show(context, number or 0), "new": False}


def drafted(context: Context, counted: Aggregate, settings: FitSettings) -> Version:
    """A version that has no number yet."""
    context.progress("Solving")
    derivation = Derivation(counted.counts, settings, counted.accepted_only)
    evidence = build_evidence(derivation)
    return Version(
        version=0,
        name=context.config.name,
        created_at=dt.datetime.now(dt.UTC).replace(microsecond=0),
        code_version=__version__,
        settings=settings,
        meaning=Meaning.of(context.config),
        data=counted.data,
        counts_digest=counted.counts.digest,
        notes=notes_on(derivation, evidence, counted.data),
        predictor=derivation.predictor,
        evidence=evidence,
    )


def _identity(draft: Version) -> str:
    """Only what changes results. Each private fit spends privacy, so each is a version of its own."""
    parts = draft.model_dump(mode="json", include={"settings", "meaning", "counts_digest", "predictor"})
    return digest_of(parts, draft.data.model, draft.data.observed_for, draft.data.epsilon and unique())


def _with_identity(state: State, identity: str) -> int | None:
    return next((entry.version for entry in state.versions.values() if entry.identity == identity), None)
