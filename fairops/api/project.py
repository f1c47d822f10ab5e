"""The commands, from Python. Each returns the object that its `--json` prints.

Jobs are imported on use, so that a command pays only for the libraries that it needs.
"""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from fairops.config.load import validated
from fairops.config.settings import ColumnValue, Source
from fairops.errors import Refused
from fairops.jobs.context import Confirm, Context, opened
from fairops.values import Result
from fairops.warehouse.sources.request import Window

DateLike = dt.date | str | None
Values = ColumnValue | Sequence[ColumnValue] | None


class Project:
    """A fairops.toml. It is read at every call, as a command would read it."""

    def __init__(self, config: str | Path = "fairops.toml", progress: Callable[[str], None] | None = None) -> None:
        self.config = Path(config).absolute()
        self._progress = progress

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
        **reading: object,
    ) -> Result:
        """Write the configuration for an existing table. `reading` takes the keys that every source section has."""
        from fairops.jobs.init.flags import Flags
        from fairops.jobs.init.job import init

        if lower_is_better and higher_is_better:
            raise Refused(
                "bad_arguments", "--higher-is-better and --lower-is-better contradict each other.", "Give one."
            )
        flags = Flags(
            validated(
                Source, {key: value for key, value in reading.items() if value is not None} | {"source": str(source)}
            ),
            score=score,
            prediction=prediction,
            decision=decision,
            groups=[groups] if isinstance(groups, str) else groups or [],
            label=label,
            id=id,
            date=date,
            higher_is_better=False if lower_is_better else higher_is_better,
            accepted=_listed(accepted),
            declined=_listed(declined),
            undecided=_listed(undecided),
            favorable=_listed(favorable),
            unfavorable=_listed(unfavorable),
            pending=_listed(pending),
            observed_for=observed_for,
        )
        return init(self.config, flags, self._progress)

    def check(self, *, notify: bool = False) -> Result:
        from fairops.jobs.check import check

        return check(self.config, notify, self._progress)

    def status(self, *, as_of: DateLike = None) -> Result:
        from fairops.jobs.status import status

        with self._opened() as context:
            return status(context, as_date(as_of))

    def fit(self, *, first: DateLike = None, last: DateLike = None, as_of: DateLike = None, **settings: Any) -> Result:
        """`settings` are keys of [fit]."""
        from fairops.jobs.fit.job import fit

        with self._opened() as context:
            return fit(context, _window(first, last), as_date(as_of), settings)

    def compare(
        self,
        *,
        first: DateLike = None,
        last: DateLike = None,
        as_of: DateLike = None,
        report: bool = False,
        **settings: Any,
    ) -> Result:
        from fairops.jobs.compare import compare

        with self._opened() as context:
            if report:
                from fairops.jobs.report import compare_with_report

                return compare_with_report(context, _window(first, last), as_date(as_of), settings)
            return compare(context, _window(first, last), as_date(as_of), settings)

    def versions(self, *, date: DateLike = None) -> Result:
        from fairops.jobs.versions import versions

        with self._opened() as context:
            return versions(context, as_date(date))

    def show(self, version: int) -> Result:
        from fairops.jobs.versions import describe

        with self._opened() as context:
            return describe(context, version)

    def diff(self, before: int, after: int) -> Result:
        from fairops.jobs.compare import diff

        with self._opened() as context:
            return diff(context, before, after)

    def promote(
        self,
        version: int,
        *,
        effective: DateLike = None,
        by: str | None = None,
        reason: str | None = None,
        allow_trivial: bool = False,
    ) -> Result:
        from fairops.jobs.promote import promote

        with self._opened() as context:
            return promote(context, version, as_date(effective), by, reason, allow_trivial)

    def rollback(self, *, by: str | None = None, reason: str | None = None) -> Result:
        from fairops.jobs.promote import rollback

        with self._opened() as context:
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
    ) -> Result:
        from fairops.jobs.apply.job import ApplyOptions, apply

        options = ApplyOptions(revise, version, reason, by, shadow, confirm_date, keep_missing)
        with self._opened() as context:
            return apply(context, as_date(date), as_date(first), as_date(last), options)

    def explain(self, id: str | int, *, date: DateLike = None) -> Result:
        from fairops.jobs.explain import explain

        with self._opened() as context:
            return explain(context, str(id), as_date(date))

    def monitor(
        self,
        date: DateLike = None,
        *,
        first: DateLike = None,
        last: DateLike = None,
        shadow: int | None = None,
        quiet: bool = False,
        replay: bool = False,
    ) -> Result:
        from fairops.jobs.monitor.job import monitor
        from fairops.jobs.monitor.job import replay as replay_runs

        dates = as_date(date), as_date(first), as_date(last)
        with self._opened() as context:
            return replay_runs(context, *dates, shadow) if replay else monitor(context, *dates, shadow, quiet)

    def audit(
        self,
        *,
        first: DateLike = None,
        last: DateLike = None,
        as_of: DateLike = None,
        threshold: float | None = None,
        shadow: int | None = None,
        decisions: str | None = None,
        reference: Mapping[str, str] | Sequence[str] | None = None,
        exclude_small: bool = False,
        publish_small_categories: bool = False,
    ) -> Result:
        """`reference` names the group to compare with, such as {"race": "White"}."""
        from fairops.jobs.audit.job import audit
        from fairops.jobs.audit.subject import AuditRequest

        asked = AuditRequest(_window(first, last), as_date(as_of), threshold, shadow, decisions)
        with self._opened() as context:
            return audit(context, asked, reference, exclude_small, publish_small_categories)

    def report(self, version: int | None = None, *, shadow: int | None = None) -> Result:
        """A page on one version, or with none on monitoring over time."""
        from fairops.jobs.report import report

        with self._opened() as context:
            return report(context, version, shadow)

    def export(self, version: int, *, dialect: str, table: str, allow_trivial: bool = False) -> Result:
        from fairops.jobs.export import export

        with self._opened() as context:
            return export(context, version, dialect, table, allow_trivial)

    def verify(self) -> Result:
        from fairops.jobs.verify import verify

        with self._opened() as context:
            return verify(context)

    def reject(self, version: int, *, reason: str, by: str | None = None) -> Result:
        from fairops.jobs.promote import reject

        with self._opened() as context:
            return reject(context, version, reason, by)

    def rename(self, former: str, *, by: str | None = None) -> Result:
        from fairops.jobs.rename import rename

        with self._opened() as context:
            return rename(context, former, by)

    def withdraw(
        self,
        date: dt.date | str,
        *,
        reason: str,
        by: str | None = None,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Result:
        """`confirm` is told the plan before anything changes, and can raise to stop it. So too for purge and erase."""
        from fairops.jobs.withdraw import withdraw

        with self._opened() as context:
            return withdraw(context, _required_date(date), reason, by, dry_run, confirm)

    def purge(
        self,
        before: dt.date | str,
        *,
        by: str | None = None,
        reason: str | None = None,
        allow_immature: bool = False,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Result:
        from fairops.jobs.purge import purge

        with self._opened() as context:
            return purge(context, _required_date(before), by, reason, allow_immature, dry_run, confirm)

    def erase(
        self,
        person: str | int,
        *,
        reason: str,
        by: str | None = None,
        allow_unknown: bool = False,
        dry_run: bool = False,
        confirm: Confirm | None = None,
    ) -> Result:
        from fairops.jobs.erase import erase

        with self._opened() as context:
            return erase(context, str(person), reason, by, allow_unknown, dry_run, confirm)

    def _opened(self) -> AbstractContextManager[Context]:
        return opened(self.config, self._progress)


def as_date(value: DateLike) -> dt.date | None:
    if isinstance(value, dt.datetime):
        return value.date()
    try:
        return dt.date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise Refused("bad_dates", f"{value!r} is not a date.", "Write it as YYYY-MM-DD.") from None


def _required_date(value: DateLike) -> dt.date:
    if (day := as_date(value)) is None:
        raise Refused("bad_dates", "The date is missing.", "Write it as YYYY-MM-DD.")
    return day


def _listed(values: Values) -> list[ColumnValue]:
    return [] if values is None else [values] if isinstance(values, ColumnValue) else list(values)


def _window(first: DateLike, last: DateLike) -> Window:
    return Window(as_date(first), as_date(last))
