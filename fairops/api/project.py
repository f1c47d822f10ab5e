"""The commands, from Python. Each returns the object that its `--json` prints.

Jobs are imported on use, so that a command pays only for the libraries that it needs.
"""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fairops.config.load import load, override_settings, validate_settings
from fairops.config.settings import ColumnValue, Config, Source
from fairops.criteria import CriterionName
from fairops.errors import FairopsError, Refused
from fairops.jobs.context import Confirm, Context, open_context
from fairops.results.alternatives import MAX_LOSS_INCREASE, AlternativesResult
from fairops.results.audit import AuditResult
from fairops.results.delivery import DeliverResult, EndsWithDelivery, MetricsResult, TableDelivery
from fairops.results.monitoring import MonitorResult, StatusResult
from fairops.results.nights import ApplyResult, EraseResult, ExplainResult, PurgeResult, VerifyResult, WithdrawResult
from fairops.results.overrides import OverrideResult
from fairops.results.setup import CheckResult, InitResult, RenameResult
from fairops.results.versions import (
    CompareResult,
    DiffResult,
    ExportResult,
    FitResult,
    PromoteResult,
    RejectResult,
    ReportResult,
    RollbackResult,
    ShowResult,
    VersionsResult,
)
from fairops.sql_log import show_statements
from fairops.warehouse.sources.request import Window

if TYPE_CHECKING:
    from fairops.api.frames import Predictor

Delivering = TypeVar("Delivering", bound=EndsWithDelivery)
DateLike = dt.date | str | None
Values = ColumnValue | Sequence[ColumnValue] | None


class Project:
    """A project, with a method for each command.

    Each method returns what the command prints with `--json`, as a typed dict. It raises `Refused` for bad input,
    configuration or state, and `TryLater` where waiting may help. Dates are `datetime.date` or "YYYY-MM-DD", and
    `first` and `last` are both included. docs/commands.md describes the commands in full.
    """

    def __init__(
        self,
        config: str | Path = "fairops.toml",
        progress: Callable[[str], None] | None = None,
        show_sql: Callable[[str], None] | None = None,
    ) -> None:
        """Refer to the project that `config` describes. The file is read again at every call, as a command reads it.

        `progress` is called with a few words on each step, and `show_sql` with each SQL statement before it runs.
        """
        self.config = Path(config).absolute()
        self._progress = progress
        self.show_sql = show_sql

    def __repr__(self) -> str:
        return f"Project({str(self.config)!r})"

    def init(
        self,
        source: str | Path,
        *,
        score: str | None = None,
        prediction: str | None = None,
        decision: str | None = None,
        groups: str | Sequence[str] | None = None,
        label: str | None = None,
        id: str | None = None,
        date: str | None = None,
        higher_is_better: bool | None = None,
        lower_is_better: bool = False,
        accepted: Values = None,
        declined: Values = None,
        undecided: Values = None,
        favorable: Values = None,
        unfavorable: Values = None,
        pending: Values = None,
        observed_for: str | None = None,
        table: str | None = None,
        query: str | None = None,
        where: str | None = None,
        format: str | None = None,
        sheet: str | None = None,
        columns: Sequence[str] | None = None,
        driver: str | None = None,
        catalog: str | None = None,
        options: Mapping[str, str] | None = None,
        missing_values: Sequence[ColumnValue] | None = None,
        encoding: str | None = None,
        backslashes: str | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
    ) -> InitResult:
        """Write the configuration for an existing table, and return the sentences that say what it assumes.

        The columns that are not named are guessed from their names. The keywords from `table` on say how to read the
        source, as the keys of [scores] do.
        """
        from fairops.jobs.init.flags import Flags
        from fairops.jobs.init.job import init

        if lower_is_better and higher_is_better:
            raise Refused(
                "bad_arguments", "--higher-is-better and --lower-is-better contradict each other.", "Give one."
            )
        reading = {
            "table": table,
            "query": query,
            "where": where,
            "format": format,
            "sheet": sheet,
            "columns": columns,
            "driver": driver,
            "catalog": catalog,
            "options": options,
            "missing_values": missing_values,
            "encoding": encoding,
            "backslashes": backslashes,
            "date_format": date_format,
            "decimal": decimal,
        }
        given = {key: value for key, value in reading.items() if value is not None}
        flags = Flags(
            validate_settings(Source, given | {"source": str(source)}),
            score=score,
            prediction=prediction,
            decision=decision,
            groups=[groups] if isinstance(groups, str) else groups or [],
            label=label,
            id=id,
            date=date,
            higher_is_better=False if lower_is_better else higher_is_better,
            accepted=_as_list(accepted),
            declined=_as_list(declined),
            undecided=_as_list(undecided),
            favorable=_as_list(favorable),
            unfavorable=_as_list(unfavorable),
            pending=_as_list(pending),
            observed_for=observed_for,
        )
        with show_statements(self.show_sql):
            return init(self.config, flags, self._progress)

    def check(self, *, notify: bool = False) -> CheckResult:
        """Return every problem of the configuration and the data. With `notify`, also send a test alert."""
        from fairops.jobs.check import check

        with show_statements(self.show_sql):
            return check(self.config, notify, self._progress)

    def status(self, *, as_of: DateLike = None) -> StatusResult:
        """Return the version in force, the last night, open incidents, and the nights missing before `as_of`."""
        from fairops.jobs.status import status

        with self._open_context() as context:
            return status(context, as_date(as_of))

    def fit(
        self,
        *,
        first: DateLike = None,
        last: DateLike = None,
        as_of: DateLike = None,
        criterion: CriterionName | None = None,
        tolerance: float | None = None,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
        group_blind: bool | None = None,
        randomize: bool | None = None,
        max_selection_rate: float | None = None,
        min_selection_rate: float | None = None,
        min_impact_ratio: float | None = None,
        reference: Mapping[str, ColumnValue] | Sequence[str] | None = None,
        min_tpr: float | None = None,
        explore_share: float | None = None,
        epsilon: float | None = None,
        score_bins: Sequence[float] | None = None,
    ) -> FitResult:
        """Fit a version on the scores from `first` to `last`, and store it. It is not promoted.

        Only the outcomes that were final on `as_of`, by default today, are used. The other keywords replace the keys
        of [fit] with the same names.
        """
        from fairops.jobs.fit.job import fit

        changes = {
            "criterion": criterion,
            "tolerance": tolerance,
            "false_positive_cost": false_positive_cost,
            "false_negative_cost": false_negative_cost,
            "group_blind": group_blind,
            "randomize": randomize,
            "max_selection_rate": max_selection_rate,
            "min_selection_rate": min_selection_rate,
            "min_impact_ratio": min_impact_ratio,
            "reference": reference,
            "min_tpr": min_tpr,
            "explore_share": explore_share,
            "epsilon": epsilon,
            "score_bins": score_bins,
        }
        with self._open_to_change() as context:
            return fit(context, _as_window(first, last), as_date(as_of), override_settings(context.config.fit, changes))

    def compare(
        self,
        *,
        first: DateLike = None,
        last: DateLike = None,
        as_of: DateLike = None,
        report: bool = False,
        criterion: CriterionName | None = None,
        tolerance: float | None = None,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
        group_blind: bool | None = None,
        randomize: bool | None = None,
        max_selection_rate: float | None = None,
        min_selection_rate: float | None = None,
        min_impact_ratio: float | None = None,
        reference: Mapping[str, ColumnValue] | Sequence[str] | None = None,
        min_tpr: float | None = None,
        explore_share: float | None = None,
        epsilon: float | None = None,
        score_bins: Sequence[float] | None = None,
    ) -> CompareResult:
        """Return every criterion side by side, and the loss at a range of tolerances. No version is stored.

        It takes the keywords of `fit`. With `report`, it also writes a page.
        """
        from fairops.jobs.compare import compare

        changes = {
            "criterion": criterion,
            "tolerance": tolerance,
            "false_positive_cost": false_positive_cost,
            "false_negative_cost": false_negative_cost,
            "group_blind": group_blind,
            "randomize": randomize,
            "max_selection_rate": max_selection_rate,
            "min_selection_rate": min_selection_rate,
            "min_impact_ratio": min_impact_ratio,
            "reference": reference,
            "min_tpr": min_tpr,
            "explore_share": explore_share,
            "epsilon": epsilon,
            "score_bins": score_bins,
        }
        with self._open_context() as context:
            window, settings = _as_window(first, last), override_settings(context.config.fit, changes)
            if report:
                from fairops.jobs.report import compare_with_report

                return compare_with_report(context, window, as_date(as_of), settings)
            return compare(context, window, as_date(as_of), settings)

    def versions(self, *, date: DateLike = None) -> VersionsResult:
        """Return all versions and promotions, and the version in force on `date` or else on the next night."""
        from fairops.jobs.versions import list_versions

        with self._open_context() as context:
            return list_versions(context, as_date(date))

    def show(self, version: int) -> ShowResult:
        """Return one version's score bands, probabilities and evidence."""
        from fairops.jobs.versions import show

        with self._open_context() as context:
            return show(context, version)

    def diff(self, before: int, after: int) -> DiffResult:
        """Return who gains and who loses between two versions, among the people that `after` was fitted on."""
        from fairops.jobs.compare import diff

        with self._open_context() as context:
            return diff(context, before, after)

    def promote(
        self,
        version: int,
        *,
        effective: DateLike = None,
        by: str | None = None,
        reason: str | None = None,
        allow_trivial: bool = False,
    ) -> PromoteResult:
        """Put a version in force from `effective`, by default the day after the latest published batch.

        `by` and `reason` go into the log. A rule that ignores the score needs `allow_trivial`.
        """
        from fairops.jobs.promote import promote

        with self._open_to_change() as context:
            return promote(context, version, as_date(effective), by, reason, allow_trivial)

    def rollback(self, *, by: str | None = None, reason: str | None = None) -> RollbackResult:
        """End the latest promotion that still stands, from the day after the latest published batch."""
        from fairops.jobs.promote import rollback

        with self._open_to_change() as context:
            return rollback(context, by, reason)

    def apply(
        self,
        date: DateLike = None,
        *,
        first: DateLike = None,
        last: DateLike = None,
        revise: bool = False,
        version: int | None = None,
        reason: str | None = None,
        by: str | None = None,
        shadow: int | None = None,
        confirm_date: bool = False,
        keep_missing: bool = False,
    ) -> ApplyResult:
        """Decide and publish the batch of `date`, or of each scheduled date from `first` to `last`.

        To change decisions that were issued takes `revise` and a `reason`, and then `version` may name another
        version to decide with. `shadow` records what that version would decide, and publishes no feed.
        `confirm_date` accepts an unlikely date for rows that carry none. `keep_missing` adds late rows, and keeps
        the published ones that the source no longer has.
        """
        from fairops.jobs.apply.job import ApplyOptions, apply

        options = ApplyOptions(revise, version, reason, by, shadow, confirm_date, keep_missing)
        dates = as_date(date), as_date(first), as_date(last)
        return self._run_then_deliver(lambda context: apply(context, *dates, options), wanted=shadow is None)

    def predictor(self, date: DateLike = None) -> "Predictor":
        """Return the version in force with the store's salt, to decide single rows as `apply` would on `date`.

        The default is the next night. The predictor keeps its version, so ask again after a promotion or a rollback.
        """
        from fairops.api.frames import Predictor
        from fairops.jobs.one_row import load_in_force

        with self._open_context() as context:
            in_force = load_in_force(context, as_date(date))
        return Predictor(in_force.version, in_force)

    def explain(self, id: str | int, *, date: DateLike = None) -> ExplainResult:
        """Return why the row with this id got its decision of `date`, or by default its latest decision."""
        from fairops.jobs.explain import explain

        with self._open_context() as context:
            return explain(context, str(id), as_date(date))

    def override(
        self,
        id: str | int | None = None,
        *,
        date: DateLike = None,
        accept: bool = False,
        decline: bool = False,
        undo: bool = False,
        reason: str | None = None,
        notice: str | None = None,
        by: str | None = None,
        file: str | Path | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        date_format: str | None = None,
        dry_run: bool = False,
    ) -> OverrideResult:
        """Record that a person accepted or declined the row `id` of `date`, or with `undo`, let the rule decide again.

        `reason` is for the record, and `notice` is the reason to give to the person who was declined. A `file` lists
        many, of which all are recorded or none; the other keywords then fill in what it lacks, or say how to read it.
        """
        from fairops.jobs.override import override
        from fairops.warehouse.override_list import Defaults, make_instruction, read_instructions

        chosen = [word for word, given in (("accept", accept), ("decline", decline), ("undo", undo)) if given]
        if len(chosen) > 1:
            raise Refused("bad_arguments", f"--{chosen[0]} and --{chosen[1]} contradict each other.", "Give one.")
        if (id is None) == (file is None):
            raise Refused("bad_arguments", "An override is of one ID, or of those in --file.", "Give one of the two.")
        texts = [(text or "").strip() or None for text in (reason, notice)]
        defaults = Defaults(as_date(date), chosen[0] if chosen else None, *texts)

        def record(context: Context) -> OverrideResult:
            if file is None:
                instructions = [make_instruction(str(id), defaults)]
            else:
                source = Source(source=str(file), sheet=sheet, encoding=encoding, date_format=date_format)
                instructions = read_instructions(context.config, source, defaults)
            return override(context, instructions, by, dry_run)

        return self._run_then_deliver(record, wanted=not dry_run)

    def deliver(self, *, dates: DateLike | Sequence[DateLike] = None, rebuild: bool = False) -> DeliverResult:
        """Bring the tables of [deliver] up to the log, and raise if that fails.

        `dates` are written again even if the tables should have them already, and with `rebuild`, all dates are.
        """
        from fairops.jobs.deliver.job import Repair, deliver

        listed = [dates] if isinstance(dates, str | dt.date) else dates or []
        with self._open_to_change() as context:
            return deliver(context, Repair(sorted(set(map(_require_date, listed))), rebuild))

    def metrics(self) -> MetricsResult:
        """Return the current state in Prometheus' text format, and the newest rows of the metrics table."""
        from fairops.jobs.metrics import metrics

        with self._open_context() as context:
            return metrics(context)

    def monitor(
        self,
        date: DateLike = None,
        *,
        first: DateLike = None,
        last: DateLike = None,
        shadow: int | None = None,
        quiet: bool = False,
        replay: bool = False,
    ) -> MonitorResult:
        """Check the batch of `date`, or each from `first` to `last`, for drift, and send any alerts.

        An open alert raises nothing: see `alert` in the result. `shadow` checks that version's shadow records.
        `quiet` announces no new incident, and `replay` recomputes the verdicts from stored counts.
        """
        from fairops.jobs.monitor.job import monitor
        from fairops.jobs.monitor.job import replay as replay_runs

        dates = as_date(date), as_date(first), as_date(last)
        return self._run_then_deliver(
            lambda context: replay_runs(context, *dates, shadow) if replay else monitor(context, *dates, shadow, quiet),
            wanted=shadow is None and not replay,
        )

    def audit(
        self,
        *,
        first: DateLike = None,
        last: DateLike = None,
        as_of: DateLike = None,
        threshold: float | Sequence[float] | None = None,
        shadow: int | None = None,
        decisions: str | None = None,
        reference: Mapping[str, str] | Sequence[str] | None = None,
        exclude_small: bool = False,
        publish_small_categories: bool = False,
        by: str | Sequence[str] | None = None,
        controls: str | Sequence[str] | None = None,
        amounts: str | Sequence[str] | None = None,
        stages: str | Sequence[str] | None = None,
        group_cutoffs: bool = False,
    ) -> AuditResult:
        """Measure a set of decisions by group, and write the folder for an auditor.

        It audits the published decisions, or if there are none, the decision column. `decisions` chooses between
        "published" and "column", `threshold` audits a plain cut-off, and `shadow` that version's shadow records.
        `reference` names the group to compare with, such as {"race": "White"}. `exclude_small` leaves groups under
        2% out of the impact ratios. The result withholds nothing, whereas the folder withholds figures on very few
        people; `publish_small_categories` keeps those in its Local Law 144 files.

        `by`, `controls`, `amounts` and `stages` replace the keys of [audit]. Of several thresholds, the first is
        audited in full. `group_cutoffs` shows each criterion's cut-offs by group in the folder, although the audited
        decisions used none.
        """
        from fairops.jobs.audit.job import audit
        from fairops.jobs.audit.subject import AuditRequest

        thresholds = [float(each) for each in _as_list(threshold)]
        columns = {"by": by, "controls": controls, "amounts": amounts, "stages": stages}
        changes = {key: _as_list(names) for key, names in columns.items() if names is not None}
        with self._open_context() as context:
            settings = override_settings(context.config.audit, changes)
            request = AuditRequest(
                _as_window(first, last),
                settings,
                as_date(as_of),
                thresholds,
                shadow,
                decisions,
                group_cutoffs=group_cutoffs,
            )
            return audit(context, request, reference, exclude_small, publish_small_categories)

    def report(self, version: int | None = None, *, shadow: int | None = None) -> ReportResult:
        """Write a page on one version, or if none is given, on monitoring over time."""
        from fairops.jobs.report import report

        with self._open_context() as context:
            return report(context, version, shadow)

    def alternatives(
        self,
        scores: str | Sequence[str],
        *,
        threshold: float | None = None,
        reference: Mapping[str, str] | Sequence[str] | None = None,
        max_loss_increase: float = MAX_LOSS_INCREASE,
        first: DateLike = None,
        last: DateLike = None,
        as_of: DateLike = None,
        by: str | None = None,
    ) -> AlternativesResult:
        """Search the columns `scores` for a less discriminatory rule than the one in use, and log the search.

        The rule in use is `threshold` on scores.score, or else the decision column, or else the group-blind version in
        force. A recommendation may bring `max_loss_increase` more loss, as a share of that rule's. The result withholds
        nothing, whereas the folder withholds figures on very few people.
        """
        from fairops.jobs.alternatives.job import search_alternatives
        from fairops.jobs.alternatives.request import SearchRequest

        names = [str(name) for name in _as_list(scores)]
        cutoff = None if threshold is None else float(threshold)
        window = _as_window(first, last)
        request = SearchRequest(names, cutoff, reference, window, as_date(as_of), float(max_loss_increase), by)
        with self._open_to_change() as context:
            return search_alternatives(context, request)

    def export(self, version: int, *, dialect: str, table: str, allow_trivial: bool = False) -> ExportResult:
        """Return a version as one SELECT over `table`, in the dialect "duckdb", "postgres" or "spark"."""
        from fairops.jobs.export import export

        with self._open_context() as context:
            return export(context, version, dialect, table, allow_trivial)

    def verify(self) -> VerifyResult:
        """Check every stored file against its digest, and recompute every decision that is kept."""
        from fairops.jobs.verify import verify

        with self._open_context() as context:
            return verify(context)

    def reject(self, version: int, *, reason: str, by: str | None = None) -> RejectResult:
        """Log that a version was turned down."""
        from fairops.jobs.promote import reject

        with self._open_to_change() as context:
            return reject(context, version, reason, by)

    def rename(self, former: str, *, by: str | None = None) -> RenameResult:
        """Give the store to this project, whose name until now was `former`."""
        from fairops.jobs.index import refresh_index
        from fairops.jobs.rename import rename

        with self._open_context() as context:
            result = rename(context, former, by)
            refresh_index(context)
        return result

    def withdraw(
        self,
        date: dt.date | str,
        *,
        reason: str,
        by: str | None = None,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> WithdrawResult:
        """Take a published night out of the feed. Its record stays.

        `dry_run` only returns the plan. `confirm` is told the plan before anything changes, and can raise to stop it.
        """
        from fairops.jobs.withdraw import withdraw

        return self._run_then_deliver(
            lambda context: withdraw(context, _require_date(date), reason, by, dry_run, confirm), wanted=not dry_run
        )

    def purge(
        self,
        before: dt.date | str,
        *,
        by: str | None = None,
        reason: str | None = None,
        allow_immature: bool = False,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> PurgeResult:
        """Erase for good all that describes the people of the dates before `before`.

        Dates whose outcomes are not final yet need `allow_immature`. `dry_run` and `confirm` are as for `withdraw`.
        """
        from fairops.jobs.purge import purge

        day = _require_date(before)
        return self._run_then_deliver(
            lambda context: purge(context, day, by, reason, allow_immature, dry_run, confirm), wanted=not dry_run
        )

    def erase(
        self,
        person: str | int,
        *,
        reason: str,
        by: str | None = None,
        allow_unknown: bool = False,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> EraseResult:
        """Erase one person's rows for good, and keep a rerun from bringing them back.

        Someone in no record or source needs `allow_unknown`. `dry_run` and `confirm` are as for `withdraw`.
        """
        from fairops.jobs.erase import erase

        return self._run_then_deliver(
            lambda context: erase(context, str(person), reason, by, allow_unknown, dry_run, confirm), wanted=not dry_run
        )

    def _run_then_deliver(self, job: Callable[[Context], Delivering], wanted: bool) -> Delivering:
        """Run a job, and then if that is `wanted`, bring the tables of [deliver] up to what it has committed."""
        config = load(self.config)

        def deliver() -> list[TableDelivery]:
            from fairops.jobs.deliver.job import deliver_if_possible

            # In a context of its own, because the target may be a DuckDB file that the job had open as a source.
            with self._open_to_change(config) as context:
                return deliver_if_possible(context)

        wanted = wanted and config.deliver is not None
        context = None
        try:
            with self._open_to_change(config) as context:
                result = job(context)
        except FairopsError:
            if wanted and context and context.has_committed:  # as when a range stops at a later date
                deliver()
            raise
        if wanted:
            result["tables"] = deliver()
        return result

    @contextmanager
    def _open_to_change(self, config: Config | None = None) -> Iterator[Context]:
        """Yield the context of a job that may commit to the log, and afterwards rewrite the index page if it did."""
        from fairops.jobs.index import keep_index_current

        with self._open_context(config) as context, keep_index_current(context):
            yield context

    @contextmanager
    def _open_context(self, config: Config | None = None) -> Iterator[Context]:
        """Yield the context that a job runs in, and pass its SQL to `show_sql` meanwhile."""
        with show_statements(self.show_sql), open_context(config or self.config, self._progress) as context:
            yield context


def as_date(value: DateLike) -> dt.date | None:
    """Return a date, a datetime or "YYYY-MM-DD" as a date, and refuse any other text. None stays None."""
    if isinstance(value, dt.datetime):
        return value.date()
    try:
        return dt.date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise Refused("bad_dates", f"{value!r} is not a date.", "Write it as YYYY-MM-DD.") from None


def _require_date(value: DateLike) -> dt.date:
    day = as_date(value)
    if day is None:
        raise Refused("bad_dates", "The date is missing.", "Write it as YYYY-MM-DD.")
    return day


def _as_list(values: Values) -> list[ColumnValue]:
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _as_window(first: DateLike, last: DateLike) -> Window:
    return Window(as_date(first), as_date(last))
