"""The `check` job: finds every problem of the configuration and the data in one run. It stores nothing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from fairops.alerts.send import find_target_problem, send
from fairops.config.load import BadSettings, load
from fairops.core.estimation.proxy import Proxy
from fairops.core.fit.derive import Derivation
from fairops.errors import FairopsError, Refused, TryLater
from fairops.jobs.audit.columns import choose_columns
from fairops.jobs.context import Context, Progress, open_context
from fairops.jobs.deliver.comparison import check_target
from fairops.jobs.fit.aggregate import aggregate
from fairops.jobs.versions import find_version_in_force
from fairops.results.setup import CheckResult
from fairops.store.salt import Salt
from fairops.warehouse.batch import read_batch
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.columns.extras import ExtraColumn, read_extra
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.names import refuse_missing_columns
from fairops.warehouse.counts.for_fits import build_grouping_maker, count_scores
from fairops.warehouse.counts.for_recalibration import learn_estimator
from fairops.warehouse.counts.survey import survey_calendar
from fairops.warehouse.opening import build_request, open_columns
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import NoRows, Window

Probe = Callable[[], object]  # one check, which raises a FairopsError if it finds a problem
ColumnReader = Callable[[Columns, str], object]  # reads the named column, and raises if its values do not fit


def check(path: str | Path, notify: bool = False, progress: Progress | None = None) -> CheckResult:
    """Return every problem found in the configuration, the sources, the store, and the targets of alerts and tables.

    With `notify`, a test alert is sent to each target.
    """
    try:
        config = load(path)
    except Refused as refusal:
        return _build_result(refusal.split() if isinstance(refusal, BadSettings) else [refusal])
    with open_context(config, progress) as context:
        problems = _run_probes([partial(choose_columns, config, config.audit)])
        problems = problems or _check_columns(context)
        # The later checks read through those columns, and would only repeat their faults.
        if not problems:
            problems = _run_probes(_make_data_probes(context))
        problems += _run_probes([partial(_check_store, context)])
        problems += _check_alert_targets(context, notify)
    # In a context of its own, because the target may be a DuckDB file that the engine had open as a source.
    with open_context(config, progress) as context:
        problems += _run_probes([partial(check_target, context)])
    return _build_result(problems)


def _build_result(problems: list[FairopsError] | list[Refused]) -> CheckResult:
    """Return the job's result, with each distinct message once."""
    distinct = {problem.message: problem.as_dict() for problem in problems}
    return {"ok": not problems, "problems": list(distinct.values())}


def _run_probes(probes: Iterable[Probe]) -> list[FairopsError]:
    """Run the probes in order, and return the errors that they raise."""
    problems = []
    for probe in probes:
        try:
            probe()
        except FairopsError as error:
            problems.append(error)
    return problems


def _check_columns(context: Context) -> list[FairopsError]:
    """Return the errors of the configured columns, each read on its own so that no fault hides another."""
    config = context.config
    scores, outcomes, groups = config.scores, config.outcomes, config.groups
    read_number = partial(Columns.read_number, strict=True)
    # By the section whose source has the column, then by setting: the column's name, and how to read it.
    readers: dict[str, dict[str, tuple[str | None, ColumnReader]]] = {
        "scores": {
            "scores.id": (scores.id, Columns.read_key),
            "scores.person": (scores.person, Columns.read_key),
            "scores.date": (scores.date, Columns.read_day),
            "scores.score": (scores.score, read_number),
            "scores.weight": (scores.weight, lambda columns, name: columns.read_weight(name)),
            "scores.model": (scores.model, Columns.read_text),
            "scores.prediction": (scores.prediction, partial(_read_answers, Answers.of_predictions(scores))),
            "scores.decision": (scores.decision, partial(_read_answers, Answers.of_decisions(scores))),
        }
    }
    section_readers = readers.setdefault("groups" if groups.has_own_source else "scores", {})
    # Beside probabilities, a stated column may be in either source. Reading the rows then checks them all.
    if not groups.probabilities:
        section_readers |= {
            f"scores.groups[{index}]": (name, Columns.read_text) for index, name in enumerate(scores.groups)
        }
    if groups.has_own_source:
        section_readers["groups.id"] = (groups.id or scores.person or scores.id, Columns.read_key)
    if outcomes:
        section_readers = readers.setdefault("outcomes" if outcomes.has_own_source else "scores", {})
        read_label = partial(_read_answers, Answers.of_outcomes(outcomes))
        section_readers |= {
            "outcomes.label": (outcomes.label, read_label),
            "outcomes.known_on": (outcomes.known_on, Columns.read_day),
        }
        if outcomes.has_own_source:
            section_readers |= {
                "outcomes.id": (outcomes.id or scores.id, Columns.read_key),
                "outcomes.date": (outcomes.date, Columns.read_day),
            }
    for extra in choose_columns(config, config.audit).all:
        readers["scores"][extra.setting] = (extra.name, partial(_read_extra, extra))
    problems = []
    for section, settings in readers.items():
        named = {key: (name, read) for key, (name, read) in settings.items() if name}
        problems += _check_source(context, section, named)
    return problems


def _read_extra(extra: ExtraColumn, columns: Columns, name: str) -> None:
    read_extra(columns, extra)


def _read_answers(answers: Answers, columns: Columns, name: str) -> None:
    """Read a column of yes and no answers, and refuse answers that seem to be misspelt."""
    columns.read_answer(name, answers)
    columns.refuse_misspelt(name, answers)


def _check_source(context: Context, section: str, readers: dict[str, tuple[str, ColumnReader]]) -> list[FairopsError]:
    """Return the error that keeps a section's source from opening, or else the error of each faulty column."""
    names = [name for name, _ in readers.values()]
    try:
        columns = open_columns(context.engine, replace(build_request(context.config, section), optional=names))
    except FairopsError as error:
        return [error]

    def check_column(key: str, name: str, read: ColumnReader) -> None:
        refuse_missing_columns({key: name}, columns.table.names, columns.source)
        read(columns, name)

    return _run_probes(partial(check_column, key, name, read) for key, (name, read) in readers.items())


def _make_data_probes(context: Context) -> Iterator[Probe]:
    """Yield the probes that read the rows: a trial fit or else a count of the groups, and the newest batch."""
    config = context.config
    proxy = context.population.proxy
    if config.outcomes and (config.scores.score or config.scores.prediction) and (config.fit.group_blind or not proxy):
        yield partial(_check_fit, context)
    elif proxy:
        yield partial(_check_probabilities, context, proxy)
    else:
        yield lambda: count_scores(
            context.engine, _read_all_rows(context).with_constants(score=0.0), build_grouping_maker(config)
        )
    if config.scores.id and not config.scores.decision and (config.scores.score or config.scores.prediction):
        yield partial(_check_newest_batch, context)


def _read_all_rows(context: Context) -> Rows:
    return context.population.read_history(Window(), labelled=False)


def _check_probabilities(context: Context, proxy: Proxy) -> None:
    rows = _read_all_rows(context)
    learn_estimator(context.engine, rows, proxy).refuse_without_probabilities(rows)


def _check_fit(context: Context) -> None:
    """Count and solve as a fit would, but with no privacy noise, and discard the result."""
    settings = context.config.fit.but(epsilon=None)
    counted = aggregate(context, settings, Window())
    Derivation(counted.counts, settings, counted.accepted_only).solve_and_check()


def _check_newest_batch(context: Context) -> None:
    """Read the newest batch as `apply` would: that of the scores' last date, or else today's."""
    config = context.config
    try:
        day = (
            None
            if config.batches.has_own_source
            else survey_calendar(context.engine, _read_all_rows(context), None).last
        )
        read_batch(context.population, day or config.today(), needs_groups=not config.fit.group_blind)
    except (TryLater, NoRows):
        return  # a batch that has not arrived is no fault of the set-up


def _check_store(context: Context) -> None:
    """Raise if the salt is not the log's, or if the version in force read its columns under other settings."""
    state = context.store.state
    if state.salt:
        Salt.of(context.store.files, state.salt)
    if number := find_version_in_force(context):
        context.store.load_version(number).refuse_other_meaning(context.config)


def _check_alert_targets(context: Context, send_test: bool) -> list[FairopsError]:
    """Return a problem for each target in monitor.notify that is invalid or, with `send_test`, cannot be reached."""
    targets = context.config.monitor.notify
    problems = []
    if send_test and not targets:
        problems.append("monitor.notify is empty, so no alert would reach anyone.")
    title = f"{context.config.name}: test alert"
    body = "Sent by `fairops check --notify`. Nothing is wrong."
    for index, target in enumerate(targets):
        problem = send(target, title, body, "warning") if send_test else find_target_problem(target)
        if problem:
            problems.append(f"monitor.notify[{index}]: {problem}")
    return [Refused("bad_notify", problem, "Set it to a working Apprise URL.") for problem in problems]
