"""Check: every problem of the configuration and the data, at once. It stores nothing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from fairops.alerts.send import find_target_problem, send
from fairops.config.load import BadSettings, load
from fairops.core.fit.derive import Derivation
from fairops.errors import FairopsError, Refused, TryLater
from fairops.jobs.context import Context, Progress, opened
from fairops.jobs.fit.aggregate import aggregate
from fairops.jobs.versions import find_version_in_force
from fairops.results.setup import CheckResult
from fairops.store.salt import Salt
from fairops.warehouse.batch import read_batch
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.names import refuse_missing_columns
from fairops.warehouse.counts.for_fits import build_grouping_maker, count_scores
from fairops.warehouse.counts.survey import survey_calendar
from fairops.warehouse.opening import build_request, open_columns
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import NoRows, Window

Probe = Callable[[], object]


def check(path: str | Path, notify: bool = False, progress: Progress | None = None) -> CheckResult:
    try:
        config = load(path)
    except Refused as refusal:
        return _result(refusal.each() if isinstance(refusal, BadSettings) else [refusal])
    with opened(config, progress) as context:
        problems = _run(_column_probes(context))
        # The later checks read through those columns, and would only repeat their faults.
        problems = problems or _run(_data_probes(context))
        problems += _run(iter([partial(_check_store, context)]))
        problems += _notify_problems(context, notify)
    return _result(problems)


def _result(problems: list[FairopsError] | list[Refused]) -> CheckResult:
    distinct = {problem.message: problem.as_dict() for problem in problems}
    return {"ok": not problems, "problems": list(distinct.values())}


def _run(probes: Iterator[Probe]) -> list[FairopsError]:
    problems = []
    for probe in probes:
        try:
            probe()
        except FairopsError as error:
            problems.append(error)
    return problems


def _column_probes(context: Context) -> Iterator[Probe]:
    """One probe for each configured column, so that no fault hides another."""
    config = context.config
    scores, outcomes, groups = config.scores, config.outcomes, config.groups
    number = partial(Columns.read_number, strict=True)
    readers: dict[str, dict[str, tuple[str | None, Callable[[Columns, str], object]]]] = {
        "scores": {
            "scores.id": (scores.id, Columns.read_key),
            "scores.person": (scores.person, Columns.read_key),
            "scores.date": (scores.date, Columns.read_day),
            "scores.score": (scores.score, number),
            "scores.weight": (scores.weight, lambda columns, name: columns.read_weight(name)),
            "scores.model": (scores.model, Columns.read_text),
            "scores.prediction": (scores.prediction, partial(_read_answers, Answers.of_predictions(scores))),
            "scores.decision": (scores.decision, partial(_read_answers, Answers.of_decisions(scores))),
        }
    }
    home = readers.setdefault("groups" if groups.lives_apart else "scores", {})
    home |= {f"scores.groups[{index}]": (name, Columns.read_text) for index, name in enumerate(scores.groups)}
    if groups.lives_apart:
        home["groups.id"] = (groups.id or scores.person or scores.id, Columns.read_key)
    if outcomes:
        home = readers.setdefault("outcomes" if outcomes.lives_apart else "scores", {})
        label = partial(_read_answers, Answers.of_outcomes(outcomes))
        home |= {
            "outcomes.label": (outcomes.label, label),
            "outcomes.known_on": (outcomes.known_on, Columns.read_day),
        }
        if outcomes.lives_apart:
            home |= {
                "outcomes.id": (outcomes.id or scores.id, Columns.read_key),
                "outcomes.date": (outcomes.date, Columns.read_day),
            }
    for section, settings in readers.items():
        named = {key: (name, read) for key, (name, read) in settings.items() if name}
        yield from _probes_of(context, section, named)


def _read_answers(answers: Answers, columns: Columns, name: str) -> None:
    columns.read_answer(name, answers)
    columns.refuse_misspelt(name, answers)


def _probes_of(
    context: Context,
    section: str,
    readers: dict[str, tuple[str, Callable[[Columns, str], object]]],
) -> Iterator[Probe]:
    sources: list[Columns] = []
    names = [name for name, _ in readers.values()]
    request = replace(build_request(context.config, section), optional=names)
    yield lambda: sources.append(open_columns(context.engine, request))

    def probe(columns: Columns, key: str, name: str, read: Callable[[Columns, str], object]) -> None:
        refuse_missing_columns({key: name}, columns.table.names, columns.source)
        read(columns, name)

    for columns in sources:
        yield from (partial(probe, columns, key, name, read) for key, (name, read) in readers.items())


def _data_probes(context: Context) -> Iterator[Probe]:
    config = context.config
    if config.outcomes and (config.scores.score or config.scores.prediction):
        yield partial(_check_fit, context)
    else:
        yield lambda: count_scores(
            context.engine, _history(context).with_constants(score=0.0), build_grouping_maker(config)
        )
    if config.scores.id and not config.scores.decision:
        yield partial(_check_newest_batch, context)


def _history(context: Context) -> Rows:
    return context.population.read_history(Window(), labelled=False)


def _check_fit(context: Context) -> None:
    settings = context.config.fit.but(epsilon=None)
    counted = aggregate(context, settings, Window())
    Derivation(counted.counts, settings, counted.accepted_only).solve_and_check()


def _check_newest_batch(context: Context) -> None:
    config = context.config
    try:
        day = None if config.batches.lives_apart else survey_calendar(context.engine, _history(context), None).last
        read_batch(context.population, day or config.today(), needs_groups=not config.fit.group_blind)
    except (TryLater, NoRows):
        return  # a batch that has not arrived is no fault of the set-up


def _check_store(context: Context) -> None:
    state = context.store.state
    if state.salt:
        Salt.of(context.store.files, state.salt)
    if number := find_version_in_force(context):
        context.store.version(number).refuse_other_meaning(context.config)


def _notify_problems(context: Context, test: bool) -> list[FairopsError]:
    targets, problems = context.config.monitor.notify, []
    if test and not targets:
        problems.append("monitor.notify is empty, so no alert would reach anyone.")
    for index, target in enumerate(targets):
        title, body = (
            f"{context.config.name}: test alert",
            "Sent by `fairops check --notify`. Nothing is wrong.",
        )
        if problem := send(target, title, body, "warning") if test else find_target_problem(target):
            problems.append(f"monitor.notify[{index}]: {problem}")
    return [Refused("bad_notify", problem, "Set it to a working Apprise URL.") for problem in problems]
