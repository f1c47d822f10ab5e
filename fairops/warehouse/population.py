"""The one reading path: a configuration's sources as Rows, for fit, apply, monitor and audit."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

from fairops.config.settings import Config, Outcomes, Source
from fairops.errors import Refused
from fairops.sqltext import finite, literal, query
from fairops.warehouse import spellings
from fairops.warehouse.engine import Engine, first_row, row_count
from fairops.warehouse.meaning import Columns
from fairops.warehouse.rows import Rows, in_window, same_key
from fairops.warehouse.table import Request, Window

_FEW_ROWS = 1_000_000
_NO_DAY = "CAST(NULL AS DATE)"
_NO_ANSWER = "CAST(NULL AS INTEGER)"


class Population:
    def __init__(self, engine: Engine, config: Config) -> None:
        self.engine = engine
        self.config = config

    def history(self, window: Window, labelled: bool, as_of: dt.date | None = None, decided: bool = False) -> Rows:
        """The scores' own source. With `decided`, the decisions made elsewhere come along."""
        scores, outcomes = self.config.scores, self.config.needs_outcomes() if labelled else None
        inline = outcomes if outcomes and not outcomes.lives_apart else None
        wanted = self._wanted("id", "person", "date", "score", "prediction", "weight", "model")
        wanted |= self._wanted("decision") if decided else {}
        wanted |= _named("outcomes", inline, "label", "known_on") if inline else {}
        columns = self.columns("scores", scores, wanted | self._wanted_groups(), window=window)
        label = _known_label(columns, inline, as_of) if inline else _NO_ANSWER
        rows = self._rows(columns, strict=True, label=label, decided=decided)
        if window and not rows.dated:
            raise Refused("bad_config", "--from and --to need a date for each row.", "Set scores.date.")
        rows = self.with_groups(rows.within(window), required=True)
        return self.with_outcomes(rows, window, as_of) if outcomes and not inline else rows

    def night(self, day: dt.date, needs_groups: bool) -> Rows:
        """Every row of the source that holds this date's batch, whatever its date."""
        config = self.config
        section = "batches" if config.batches.lives_apart else "scores"
        wanted = self._wanted("id", "person", "score", "prediction", "model")
        # Where the place of a batch already says what it is, its files may leave these out.
        spare = self._wanted("weight")
        located = section == "batches" or config.batches_have_own_place
        (spare if located else wanted).update(self._wanted("date"))
        (wanted if needs_groups else spare).update(self._wanted_groups())
        columns = self.columns(section, config.batch_source, wanted, optional=[*spare.values()], night=day)
        return self._rows(columns, strict=False, label=_NO_ANSWER, decided=False)

    def with_outcomes(self, rows: Rows, window: Window, as_of: dt.date | None) -> Rows:
        """Rows with their label as it was known on `as_of`. No row is added or lost."""
        outcomes, scores = self.config.needs_outcomes(), self.config.scores
        apart = outcomes.lives_apart
        key, date = self._id(), scores.date
        if apart:
            key, date = outcomes.id or key, outcomes.date
        wanted = {"outcomes.id": key} | _named("outcomes", outcomes, "label", "known_on")
        wanted |= {"outcomes.date": date} if date else {}
        section, settings = ("outcomes", outcomes) if apart else ("scores", scores)
        # An undated source is tonight's batch, and tonight's batch need not have labels.
        spare = [] if apart or date else [wanted.pop("outcomes.label")]
        columns = self.columns(section, settings, wanted, optional=spare, window=Window() if apart else window)
        day = columns.day(date) if date or not apart else None
        if day and not rows.dated:
            raise Refused("bad_config", "outcomes.date needs a date for each score.", "Set scores.date.")
        mine, theirs = same_key("r.id", rows.whole_ids, *columns.key(key))
        reported = query(
            "reported_outcomes",
            outcomes=columns.table.sql,
            key=theirs,
            day=day or _NO_DAY,
            known_on=f"coalesce({_known_on(columns, outcomes) or _NO_DAY}, DATE '0001-01-01')",
            label=_known_label(columns, outcomes, as_of) if columns.table.find(outcomes.label) else _NO_ANSWER,
            in_window=in_window(day, window) if day else "TRUE",
        )
        # A few rows need only a few outcomes, so those are sifted out. For many, one row a key needs no settling.
        few = row_count(self.engine, rows.sql) <= _FEW_ROWS
        if settle := few or self.engine.repeats(f"({reported})", "join_key") > 0:
            is_needed = f"join_key IN (SELECT {mine} FROM {rows.sql} AS r)" if few else "TRUE"
            reported = query("settled_outcomes", reported=f"({reported})", is_needed=is_needed)
        joined = query(
            "join_outcomes",
            rows=rows.sql,
            columns=", ".join(f"r.{name}" for name in self._names(rows) if name != "label"),
            outcomes=f"({reported})",
            conflict="o.conflict" if settle else "FALSE",
            row_key=mine,
            same_day="r.day = o.day" if day else "TRUE",
        )
        remedy = "Keep one outcome for each. Where ids recur set outcomes.date; for corrections set outcomes.known_on."
        return self._without_conflicts(rows, joined, f"{columns.source} has conflicting outcomes", remedy)

    def columns(self, section: str, settings: Source, wanted: Mapping[str, str], **details: Any) -> Columns:
        # A section with only a table or a query reads from the scores' database.
        settings = settings.but(source=settings.source or self.config.scores.source)
        table = self.engine.open(Request(section, settings, self.config.folder, wanted, **details))
        return Columns(self.engine, table, self.config.timezone)

    def _rows(self, columns: Columns, strict: bool, label: str, decided: bool) -> Rows:
        scores, table = self.config.scores, columns.table
        (key, whole_ids), day = columns.key(scores.id), columns.day(scores.date)
        person, whole_persons = columns.key(scores.person) if scores.person else (key, whole_ids)
        if scores.score:
            score = finite(columns.number(scores.score, strict))
        else:
            score = columns.answer(scores.prediction, "scores.prediction") if scores.prediction else "NULL"
        weight = columns.weight(scores.weight) if scores.weight and table.find(scores.weight) else None
        own_groups = [None] * len(scores.groups) if self.config.groups.lives_apart else scores.groups
        select = query(
            "scored_rows",
            source=table.sql,
            id=key,
            person=person,
            day=day or _NO_DAY,
            score=score,
            weight=weight or literal(1.0),
            model=columns.text(scores.model),
            decision=columns.answer(scores.decision, "scores.decision") if decided and scores.decision else _NO_ANSWER,
            label=label,
            groups=_as_groups([columns.text(name) for name in own_groups]),
            file=table.file,
            line=table.line,
        )
        return Rows(select, columns.source, len(own_groups), bool(day), bool(weight), whole_ids, whole_persons)

    def with_groups(self, rows: Rows, required: bool) -> Rows:
        """Rows with the protected values that live apart. No row is added or lost."""
        groups, names = self.config.groups, self.config.scores.groups
        if not groups.lives_apart:
            return rows
        key = self.config.scores.person or self._id()
        wanted = {"groups.id": groups.id or key} | {f"scores.groups[{i}]": name for i, name in enumerate(names)}
        try:
            columns = self.columns("groups", groups, wanted)
        except Refused:
            if required:
                raise
            return rows
        mine, theirs = same_key("r.person", rows.whole_persons, *columns.key(groups.id or key))
        own = rows.group_columns
        joined = query(
            "join_groups",
            rows=rows.sql,
            columns=", ".join(f"r.{name}" for name in self._names(rows) if name not in own),
            people=columns.table.sql,
            row_key=mine,
            key=theirs,
            groups=_as_groups([f"nullif({columns.text(name)}, '')" for name in names]),
            agreed=_as_groups([f"min({name})" for name in own]),
            conflict=" OR ".join(f"min({folded}) <> max({folded})" for folded in map(spellings.roughly_folded, own)),
            found=_as_groups([f"coalesce(p.{name}, '')" for name in own]),
        )
        cause = f"{columns.source} has conflicting protected values"
        return self._without_conflicts(rows, joined, cause, "Keep one row for each person.")

    def _without_conflicts(self, rows: Rows, joined: str, cause: str, remedy: str) -> Rows:
        kept = self.engine.keep(joined)
        found = first_row(self.engine, query("conflicts", rows=kept))
        if found["row_count"]:
            message = f"{cause} for {found['row_count']:,} rows, such as id {found['example']}."
            raise Refused("conflicting_rows", message, remedy)
        return rows.but(select=f"SELECT * FROM {kept} AS r")

    def _names(self, rows: Rows) -> list[str]:
        names = self.engine.query(f"SELECT * FROM {rows.sql} AS r LIMIT 0").columns
        return [name for name in names if name != "conflict"]

    def _id(self) -> str:
        if self.config.scores.id is None:
            raise Refused("bad_config", "Joining another source needs each row's id.", "Set scores.id.")
        return self.config.scores.id

    def _wanted(self, *keys: str) -> dict[str, str]:
        return _named("scores", self.config.scores, *keys)

    def _wanted_groups(self) -> dict[str, str]:
        names = [] if self.config.groups.lives_apart else self.config.scores.groups
        return {f"scores.groups[{index}]": name for index, name in enumerate(names)}


def _named(section: str, settings: Source, *keys: str) -> dict[str, str]:
    return {f"{section}.{key}": name for key in keys if (name := getattr(settings, key))}


def _as_groups(values: Sequence[str]) -> str:
    return ", ".join(f"{value} AS g{index}" for index, value in enumerate(values))


def _known_on(columns: Columns, outcomes: Outcomes) -> str | None:
    return columns.day(outcomes.known_on) if outcomes.known_on else None


def _known_label(columns: Columns, outcomes: Outcomes, as_of: dt.date | None) -> str:
    label = columns.answer(outcomes.label, "outcomes.label", outcomes.favorable, outcomes.unknown)
    known_on = _known_on(columns, outcomes) if as_of else None
    return f"CASE WHEN {known_on} > {literal(as_of)} THEN NULL ELSE {label} END" if known_on else label
