"""Reads a configuration's sources as Rows. Fit, apply, monitor and audit all read through here."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from fairops.config.settings import Config, Outcomes, Source
from fairops.core.estimation.proxy import Proxy
from fairops.errors import Refused, TryLater
from fairops.sqltext import keep_if_finite, literal, literals, query
from fairops.values import compute_digest
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.columns.extras import ExtraColumn, list_proxy_columns, select_extras
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.names import is_named_like_a_date
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.joins import OutcomeTable, join_by_person, join_extras, join_groups, join_outcomes
from fairops.warehouse.opening import build_request, open_columns
from fairops.warehouse.rows import NO_DAY, Rows, as_groups
from fairops.warehouse.sources.pattern import find_dates
from fairops.warehouse.sources.request import NoRows, Request, Window
from fairops.warehouse.sources.table import FILE, ROW, union_all
from fairops.warehouse.split_people import refuse_probabilities_as_weights
from fairops.wording import list_briefly

_NO_ANSWER = "CAST(NULL AS INTEGER)"


class Population:
    """The people in a configuration's sources, read as Rows with their groups and outcomes, less the erased."""

    def __init__(self, engine: Engine, config: Config, without_erased: Callable[[Rows, dt.date | None], Rows]) -> None:
        self.engine = engine
        self.config = config
        self.proxy = Proxy.of(config)
        self._without_erased = without_erased

    def read_history(
        self,
        window: Window,
        labelled: bool,
        as_of: dt.date | None = None,
        decided: bool = False,
        still_arriving: bool = False,
        extras: Sequence[ExtraColumn] = (),
    ) -> Rows:
        """Return the rows of the scores' own source in a window, with their groups.

        With `labelled` they have their outcomes as known on `as_of`, and with `decided` the decisions made elsewhere.

        Outcomes that are `still_arriving` may all be bad so far, with no value misspelt.
        """
        scores = self.config.scores
        outcomes = self.config.require_outcomes() if labelled else None
        inline_outcomes = outcomes if outcomes and not outcomes.has_own_source else None
        extras = [*extras, *self._list_proxy_columns(apart=False)]
        # A file can be written before its decisions and outcomes are known.
        may_lack = self._name_score_columns("decision") if decided else {}
        if inline_outcomes:
            may_lack |= _name_columns("outcomes", inline_outcomes, "label", "known_on")
        wanted = self._name_score_columns("id", "person", "date", "score", "prediction", "weight", "model")
        request = replace(
            build_request(self.config, "scores"),
            wanted=wanted | may_lack | self._name_group_columns() | {each.setting: each.name for each in extras},
            date_column=scores.date,
            dates=window,
            path_dates=window,
        )
        columns = open_columns(self.engine, request, may_lack=may_lack.values())
        label = _read_known_label(columns, inline_outcomes, as_of) if inline_outcomes else _NO_ANSWER
        rows = self._build_rows(columns, scores.date, strict=True, label=label, decided=decided, extras=extras)
        # The lists of accepted and declined values belong to the decision column, or with none, to the prediction.
        if scores.decision and decided:
            self._refuse_misspelt(columns, scores.decision, Answers.of_decisions(scores))
        elif scores.prediction and not scores.decision:
            self._refuse_misspelt(columns, scores.prediction, Answers.of_decisions(scores))
        if inline_outcomes and not still_arriving:
            self._refuse_misspelt(columns, inline_outcomes.label, Answers.of_outcomes(inline_outcomes))
        if window and not rows.dated:
            raise Refused("bad_config", "--from and --to need a date for each row.", "Set scores.date.")
        rows = self.with_groups(self._without_erased(rows.with_dates_in(window), None), required=True)
        rows = self._join_proxy_columns(rows)
        if rows.weighted:
            refuse_probabilities_as_weights(self.engine, rows, scores)
        if inline_outcomes or not outcomes:
            return rows
        carried = ["id", "day", "score", "weight", "model", "decision"]
        if scores.person:
            carried.append("person")
        rows = self.with_outcomes(rows, window, as_of, carried, are_history=not still_arriving)
        return rows if scores.person else rows.but(select=f"SELECT r.*, id AS person FROM {rows.sql} AS r")

    def read_night(self, day: dt.date, needs_groups: bool, extras: Sequence[ExtraColumn] = ()) -> Rows:
        """Return the rows of the source that holds this date's batch. They can include rows of other dates."""
        request = self.build_batch_request(Window(day, day), night=day)
        wanted = {**request.wanted} | self._name_score_columns("id", "person", "score", "prediction", "model")
        wanted |= {each.setting: each.name for each in extras}
        optional = self._name_score_columns("weight")
        if needs_groups:
            wanted |= self._name_group_columns()
        else:
            optional |= self._name_group_columns()
        columns = open_columns(
            self.engine, replace(request, wanted=wanted, optional=[*request.optional, *optional.values()])
        )
        self._refuse_unless_dated(columns, day)
        rows = self._build_rows(
            columns, self.config.batch_date, strict=False, label=_NO_ANSWER, decided=False, extras=extras
        )
        return self._without_erased(rows, day)

    def build_batch_request(self, dates: Window, night: dt.date | None) -> Request:
        """Return a request for the batches of some dates that asks for their date column alone."""
        config = self.config
        date = config.batch_date
        request = replace(build_request(config, "batches" if config.batches.has_own_source else "scores"), night=night)
        if config.batches_have_own_place:
            # Every row there should be of that date, so all are read, and the place can stand in for the column.
            return replace(request, optional=[date] if date else [])
        request = replace(request, date_column=date, dates=dates)
        if config.batches.has_own_source and config.batches.date is None:
            return replace(request, optional=[date] if date else [])
        return replace(request, wanted={f"{request.section}.date": date} if date else {})

    def with_outcomes(
        self,
        rows: Rows,
        window: Window,
        as_of: dt.date | None,
        carried: Sequence[str],
        read_once: bool = False,
        are_history: bool = False,
    ) -> Rows:
        """Return each row's groups and `carried` columns, with its label as known on `as_of`.

        No row is added or lost.

        Unless the outcomes `are_history`, they may all be bad, since those arrive first.
        """
        outcomes = self.config.require_outcomes()
        apart = outcomes.has_own_source
        key = self._require_id()
        date = self.config.scores.date
        if apart:
            key = outcomes.id or key
            date = outcomes.date
        wanted = {"outcomes.id": key} | _name_columns("outcomes", outcomes, "label", "known_on")
        if date:
            wanted["outcomes.date"] = date
        optional = []
        if not (apart or date):  # an undated source is tonight's batch, and tonight's batch need not have labels
            optional.append(wanted.pop("outcomes.label"))
        request = replace(
            build_request(self.config, "outcomes" if apart else "scores"),
            wanted=wanted,
            optional=optional,
            date_column=date,
            dates=window if date else Window(),
            path_dates=Window() if apart else window,
        )
        columns = open_columns(
            self.engine, request, may_lack=[] if apart else [outcomes.label, outcomes.known_on or ""]
        )
        day = columns.read_day(date) if date or not apart else None
        if day and not rows.dated:
            raise Refused("bad_config", "outcomes.date needs a date for each score.", "Set scores.date.")
        label = (
            columns.read_answer(outcomes.label, Answers.of_outcomes(outcomes)) if columns.has(outcomes.label) else None
        )
        if are_history:
            self._refuse_misspelt(columns, outcomes.label, Answers.of_outcomes(outcomes))
        reported = OutcomeTable(columns, key, day, _read_known_on(columns, outcomes), label or _NO_ANSWER)
        return join_outcomes(rows, reported, window, as_of, carried, read_once)

    def with_groups(self, rows: Rows, required: bool) -> Rows:
        """Return the rows with their protected values joined on, if those have a source of their own.

        No row is added or lost. If that source cannot be read and is not `required`, the rows come back as they are.
        """
        if not self._are_stated_groups_apart:
            return rows
        try:
            columns = self._open_groups(self._name_stated_columns())
        except (Refused, _NoGroups):
            if required:
                raise
            return rows
        return join_groups(rows, columns, self._name_person_key(), self._list_stated_columns())

    def select_probabilities_of_night(self, day: dt.date) -> str | None:
        """Return a query for each id of a batch with those of the proxy's columns that are there. None if none are."""
        extras = self._list_proxy_columns(apart=False)
        if not extras:
            return None
        rows = self.read_night(day, needs_groups=False, extras=extras)
        rows = rows.with_dates_in(Window(day, day)) if rows.dated else rows
        given = " + ".join(each.alias for each in extras if each.role == "probability")
        if given and self.engine.query(f"SELECT 1 AS one FROM {rows.sql} AS r WHERE {given} > 0 LIMIT 1").is_empty():
            return None  # they may be filled in later, and an empty copy would hide them
        return f"SELECT {_list_kept_columns(extras)} FROM {rows.sql} AS r"

    def digest_proxy_settings(self) -> str:
        """Return a digest of the settings that say what the proxy's columns of a batch hold."""
        inline = [(each.alias, each.name) for each in self._list_proxy_columns(apart=False)]
        answers = [column.answers for column in self.proxy.columns if column.reported] if self.proxy else []
        return compute_digest(inline, answers)[:16]

    def with_probabilities(self, recorded: Rows, days: Sequence[dt.date], kept: Mapping[dt.date, str]) -> Rows:
        """Return the recorded rows of some days with the columns from which their groups are estimated, if any are.

        `kept` has a table expression for each day whose probabilities are in the store. The others' are in the source.
        """
        extras = self._list_proxy_columns(apart=False)
        if not extras:
            return self._join_proxy_columns(recorded)
        columns = _list_kept_columns(extras)
        tables = [f"SELECT {literal(day)} AS day, {columns} FROM {table} AS kept" for day, table in kept.items()]
        if others := [day for day in days if day not in kept]:
            try:
                of_others = recorded.where(f"day IN ({literals(others)})")
                found, _ = self.with_extras(of_others, Window(others[0], others[-1]), extras)
                tables.append(f"SELECT day, {columns} FROM {found.sql} AS r")
                recorded = recorded.but(read=found.read)
            except Refused as refusal:
                if not (kept and refusal.code == "no_rows"):
                    raise
        added = "".join(f", p.{each.alias}" for each in extras)
        joined = f"SELECT r.*{added} FROM {recorded.sql} AS r LEFT JOIN ({union_all(tables)}) AS p"
        recorded = recorded.but(
            select=f"SELECT * FROM {self.engine.keep(f'{joined} ON r.id = p.id AND r.day = p.day')} AS r",
            extras={**recorded.extras, **{each.alias: True for each in extras}},
        )
        return self._join_proxy_columns(recorded)

    def with_extras(self, recorded: Rows, window: Window, extras: Sequence[ExtraColumn]) -> tuple[Rows, int]:
        """Return recorded rows with further columns from their source, and how many rows it no longer has."""
        config = self.config
        from_batches = config.batches.has_own_source and bool(config.batch_date or config.batches_have_own_place)
        date = config.batch_date if from_batches else config.scores.date
        request = replace(
            build_request(config, "batches" if from_batches else "scores"),
            wanted={"scores.id": self._require_id()} | {each.setting: each.name for each in extras},
            optional=[date] if date else [],
            date_column=date,
            dates=window,
            path_dates=window,
        )
        columns = open_columns(self.engine, request)
        return join_extras(recorded, columns, self._require_id(), columns.read_day(date), extras)

    def _refuse_misspelt(self, columns: Columns, name: str, answers: Answers) -> None:
        """Refuse a listed value that looks misspelt.

        On some dates nobody may be accepted, so a listed value is also looked for on all the others.
        """
        try:
            columns.refuse_misspelt(name, answers)
        except Refused:
            request = replace(columns.request, dates=Window(), path_dates=Window())
            open_columns(self.engine, request, may_lack=request.column_names).refuse_misspelt(name, answers)

    def _join_proxy_columns(self, rows: Rows) -> Rows:
        """Return the rows with those of the proxy's columns that are in the groups' own source."""
        if self.proxy:
            position = self.config.scores.groups.index
            rows = rows.but(estimated=[{position(name): each[name] for name in each} for each in self.proxy.groups])
        extras = self._list_proxy_columns(apart=True)
        if not extras:
            return rows
        columns = self._open_groups({each.setting: each.name for each in extras})
        return join_by_person(rows, columns, self._name_person_key(), extras)

    def _list_proxy_columns(self, apart: bool) -> list[ExtraColumn]:
        """Return the proxy's columns that are in the groups' own source, or else those that are with the scores."""
        extras = list_proxy_columns(self.proxy) if self.proxy else []
        return [each for each in extras if self.is_with_groups(each.name, each.role == "probability") == apart]

    def is_with_groups(self, name: str, is_probability: bool = False) -> bool:
        """Return whether a protected column is read from the groups' own source, and not with the scores.

        Probabilities often come in a file of their own, while the place and the stated groups stay with the scores.
        """
        if not self.config.groups.has_own_source:
            return False
        return self.proxy is None or is_probability or self._groups_source.has(name)

    @cached_property
    def _groups_source(self) -> Columns:
        groups = self.config.groups
        names = [*self._name_stated_columns().values(), *groups.reported.values(), *filter(None, [groups.place])]
        return self._open_groups({}, optional=names)

    @cached_property
    def _are_stated_groups_apart(self) -> bool:
        try:
            return any(map(self.is_with_groups, self._name_stated_columns().values()))
        except (Refused, _NoGroups):
            return True  # a job that needs that source meets the same error, and a group-blind night goes on

    def _open_groups(self, wanted: dict[str, str], optional: Sequence[str] = ()) -> Columns:
        """Open the source of the protected values, and raise TryLater if it is missing or empty.

        A table that is being loaded again is empty for a while, and would leave everyone without a group.
        """
        wanted = {"groups.id": self._name_person_key()} | wanted
        request = replace(build_request(self.config, "groups"), wanted=wanted, optional=optional)
        remedy = "Nothing was published. Run it again once it has been loaded."
        try:
            columns = open_columns(self.engine, request)
        except NoRows as absent:
            raise _NoGroups("groups_not_ready", absent.message, f"{remedy} {absent.remedy}") from None
        if self.engine.query(f"SELECT 1 AS one FROM {columns.sql} AS r LIMIT 1").is_empty():
            raise _NoGroups("groups_not_ready", f"{request.name}, the source of the groups, has no rows.", remedy)
        return columns

    def _refuse_unless_dated(self, columns: Columns, day: dt.date) -> None:
        """Refuse batches that lack the scores' date column, if a column or a file's name suggests they have dates."""
        config = self.config
        table = columns.table
        if config.batches_have_own_place or not config.batch_date or columns.has(config.batch_date):
            return
        signs = [
            name
            for name, kind in table.kinds.items()
            if kind in ("date", "time", "zoned_time") or is_named_like_a_date(name)
        ]
        signs += [place.name for place in table.places if place and set(find_dates(place.name)) - {day}]
        if signs:
            raise Refused(
                "missing_column",
                f"{columns.source} has no column {config.batch_date!r} (scores.date), "
                f"and yet it seems to have dates: {list_briefly(signs, 3)}.",
                "Nothing was published. Set batches.date to the column of dates, or put {date} in the path. "
                "If all its rows are always one night's batch, set batches.date = false.",
            )

    def _build_rows(
        self,
        columns: Columns,
        date: str | None,
        strict: bool,
        label: str,
        decided: bool,
        extras: Sequence[ExtraColumn] = (),
    ) -> Rows:
        """Return an opened source under the fixed column names of Rows.

        `date` names its date column, and `label` is SQL. A score that is not a number is refused if `strict`, and is
        otherwise NULL. With `decided`, the decision column is read too.
        """
        scores = self.config.scores
        outcomes = self.config.outcomes
        table = columns.table
        # A batch's ids are checked with its duplicates. Otherwise only a join depends on them.
        is_joined = strict and (self.config.groups.has_own_source or bool(outcomes and outcomes.has_own_source))
        key, whole_ids = columns.read_key(scores.id, refuse_rounded=is_joined)
        day = columns.read_day(date)
        person, whole_persons = columns.read_key(scores.person) if scores.person else (key, whole_ids)
        score = "NULL"
        decision = _NO_ANSWER
        if scores.score:
            score = keep_if_finite(columns.read_number(scores.score, strict))
        elif scores.prediction:
            score = columns.read_answer(scores.prediction, Answers.of_predictions(scores))
        if decided and scores.decision:
            decision = columns.read_answer(scores.decision, Answers.of_decisions(scores))
        weight = columns.read_weight(scores.weight) if scores.weight and columns.has(scores.weight) else None
        own_groups = [None] * len(scores.groups) if self._are_stated_groups_apart else self._list_stated_columns()
        extra_columns, are_numbers = select_extras(columns, extras)
        select = query(
            "read/scored_rows",
            source=columns.sql,
            id=key,
            person=person,
            day=day or NO_DAY,
            score=score,
            weight=weight or literal(1.0),
            model=columns.read_text(scores.model),
            decision=decision,
            label=label,
            groups=as_groups([columns.read_text(name) for name in own_groups]),
            extras=extra_columns,
            file=FILE,
            line=ROW,
        )
        return Rows(
            select,
            columns.source,
            len(own_groups),
            dated=bool(day),
            weighted=bool(weight),
            weights_are_counts=scores.weight_is == "count",
            whole_ids=whole_ids,
            whole_persons=whole_persons,
            places=table.places,
            read=(table.read.but(dated=bool(day)),),
            extras=are_numbers,
        )

    def _require_id(self) -> str:
        if self.config.scores.id is None:
            raise Refused("bad_config", "Joining another source needs each row's id.", "Set scores.id.")
        return self.config.scores.id

    def _name_score_columns(self, *keys: str) -> dict[str, str]:
        """Return the columns that these settings of [scores] name, each under its setting's full name."""
        return _name_columns("scores", self.config.scores, *keys)

    def _name_group_columns(self) -> dict[str, str]:
        """Return the protected columns under their settings' names, or none if they have a source of their own."""
        return {} if self._are_stated_groups_apart else self._name_stated_columns()

    def _name_stated_columns(self) -> dict[str, str]:
        return {f"scores.groups[{index}]": name for index, name in enumerate(self._list_stated_columns()) if name}

    def _list_stated_columns(self) -> list[str | None]:
        """Return the protected columns, with None for an estimated one: every row has a missing value in that."""
        return [None if name in self.config.groups.probabilities else name for name in self.config.scores.groups]

    def _name_person_key(self) -> str:
        return self.config.groups.id or self.config.scores.person or self._require_id()


class _NoGroups(TryLater):
    """The source of the protected values is missing or empty."""


def _list_kept_columns(extras: Sequence[ExtraColumn]) -> str:
    """Return a select list of the id and a proxy's columns, in types that do not depend on a night's source."""
    columns = [
        f"CAST({each.alias} AS VARCHAR) AS {each.alias}" if each.role == "place" else each.alias for each in extras
    ]
    return ", ".join(["CAST(id AS VARCHAR) AS id", *columns])


def _name_columns(section: str, settings: Source, *keys: str) -> dict[str, str]:
    """Return the columns that a section's settings name, each under its setting's full name, if it is set."""
    names = {f"{section}.{key}": getattr(settings, key) for key in keys}
    return {setting: name for setting, name in names.items() if name}


def _read_known_on(columns: Columns, outcomes: Outcomes) -> str | None:
    """Return SQL for the date on which an outcome was reported, or None if no column says."""
    return columns.read_day(outcomes.known_on) if outcomes.known_on else None


def _read_known_label(columns: Columns, outcomes: Outcomes, as_of: dt.date | None) -> str:
    """Return SQL for a row's label, which is NULL if it was reported after `as_of`."""
    label = columns.read_answer(outcomes.label, Answers.of_outcomes(outcomes))
    known_on = _read_known_on(columns, outcomes) if as_of else None
    return f"CASE WHEN {known_on} > {literal(as_of)} THEN NULL ELSE {label} END" if known_on else label
