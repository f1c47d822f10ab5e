"""What a column means, as SQL over its table. This is the only place that decides it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Literal

from fairops.core.groups import fold
from fairops.errors import Refused
from fairops.limits import MAX_WEIGHT
from fairops.sqltext import finite, literal, literals, query
from fairops.warehouse.columns import spellings
from fairops.warehouse.columns.answers import DECISIONS, Answers
from fairops.warehouse.columns.conventions import Conventions, read_by_file
from fairops.warehouse.engines.engine import Engine, offenders, row_count
from fairops.warehouse.sources.table import FILE, PATH_DAY, ROW, Column, ColumnKind, SourceTable

# What a condition does with a column. A code is a whole number in quotes, which 1.0 also matches. A flag is 1 or 0,
# which true and false also match. Letters are what LIKE and the functions of text look at.
Use = Literal["number", "flag", "date", "time", "truth", "text", "letters", "code", "unknown"]
_MOST_ANSWERS = 1_000


class Columns:
    """A source may store one column in several types. Each is read in its own, and a row has a value in one."""

    def __init__(self, engine: Engine, table: SourceTable) -> None:
        self.engine = engine
        self.table = table
        self.request = table.request
        self.source = table.request.name
        self.sql = table.sql  # the rows that exist for this project, fit to follow FROM
        self._checked = table.sql  # those of them whose faults matter to this job
        self._days: dict[str | None, str | None] = {}
        self._values: dict[str, list[str | int | bool]] = {}

    def keeping(self, condition: str) -> "Columns":
        """Return the same columns with only the rows that meet a condition."""
        kept = Columns(self.engine, self.table)
        kept.sql = kept._checked = f"(SELECT * FROM {self.sql} AS r WHERE {condition})"
        return kept

    def checking_only(self, condition: str) -> "Columns":
        """Return the same columns for a job that reads only the rows that meet a condition."""
        narrowed = copy(self)
        narrowed._checked = f"(SELECT * FROM {self.sql} AS r WHERE {condition})"
        return narrowed

    def has(self, name: str | None) -> bool:
        return name in self.table.columns

    def text(self, name: str | None) -> str:
        """A protected value or a model's name. Missing is the empty text."""
        if not (name and self.has(name)):
            return "''"
        stored = self._stored(name, "text", "whole", "float", "decimal", "boolean", "date")
        kinds = {each.kind for each in stored}
        if "boolean" in kinds and kinds & {"whole", "float", "decimal"}:
            message = f"{self.source}: {name} is true or false in some files, and a number in others."
            raise Refused("bad_column_type", message, "Store it in one way, so that each group has one name.")
        return _first_of([*map(_as_text, stored), "''"])

    def key(self, name: str | None, refuse_rounded: bool = True) -> tuple[str, bool]:
        """An id, and whether it is a whole number. As text, it is what the coin is drawn from.

        Looking for rounded ids reads them all, which a caller can leave out if it uses none, or looks itself.
        """
        if name is None:
            return "CAST(NULL AS VARCHAR)", False
        stored = self._stored(name, "text", "whole", "float", "decimal")
        # Beside any other whole number, an unsigned 64-bit one would need more bits than Parquet has.
        if all(each.kind == "whole" and (each.type != "ubigint" or len(stored) == 1) for each in stored):
            return _first_of([each.sql if len(stored) == 1 else f"CAST({each.sql} AS BIGINT)" for each in stored]), True
        return _first_of([self._key_as_text(name, each, refuse_rounded) for each in stored]), False

    def number(self, name: str, strict: bool) -> str:
        """Text that is neither a number nor a mark for "missing" is refused if `strict`, else NULL."""
        stored = self._stored(name, "text", "whole", "float", "decimal")
        return _first_of([self._number(name, each, strict) for each in stored])

    def weight(self, name: str) -> str:
        """A file without the column has one person in each row."""
        weight = self.number(name, strict=True)
        if lacking := self.table.files_lacking.get(name):
            weight = f"CASE WHEN {FILE} IN ({literals(lacking)}) THEN {literal(1.0)} ELSE {weight} END"
        if found := self.find_faulty(f"{weight} IS NULL OR NOT {weight} BETWEEN 0 AND {literal(MAX_WEIGHT)}"):
            raise Refused(
                "bad_weight",
                f"{self.source}: {found[0]:,} values of {name} are negative, missing "
                f"or above {MAX_WEIGHT:g}{found[1]}.",
                "A weight is the number of people that a row stands for. Correct them.",
            )
        return weight

    def day(self, name: str | None) -> str | None:
        """A row's business date: from its column if its file has one, else from its path."""
        path_day = PATH_DAY if self.table.has_path_day else None
        if not (name and self.has(name)):
            return path_day
        if name not in self._days:
            stored = self._stored(name, "text", "whole", "float", "decimal", "date", "time", "zoned_time")
            self._days[name] = _first_of([self._day(name, each) for each in stored])
        if path_day and (lacking := self.table.files_lacking.get(name)):
            return f"CASE WHEN {FILE} IN ({literals(lacking)}) THEN {path_day} ELSE {self._days[name]} END"
        return self._days[name]

    def answer(self, name: str, answers: Answers) -> str:
        """1 for yes, 0 for no, and NULL for neither. A value whose meaning is not known is refused."""
        stored = self._stored(name, "text", "whole", "float", "decimal", "boolean")
        if answers.are_default and all(each.kind == "boolean" for each in stored):
            return _first_of([f"CAST({each.sql} AS INTEGER)" for each in stored])
        column = self._answer_text(stored)
        yes, no = answers.split(self.values(name), f"{self.source}: {name}")
        cases = [f"WHEN {column} IN ({literals(raws)}) THEN {result}" for result, raws in ((1, yes), (0, no)) if raws]
        return f"CASE {' '.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"

    def refuse_misspelt(self, name: str, answers: Answers) -> None:
        if answers.yes and not answers.no:
            answers.refuse_misspelt(self.values(name), f"{self.source}: {name}")

    def values(self, name: str) -> list[str | int | bool]:
        """Return the distinct values of a column that should have only a few."""
        if name in self._values:
            return self._values[name]
        column = self._answer_text(self._stored(name, "text", "whole", "float", "decimal", "boolean"))
        found = self.engine.query(query("read/values", rows=self.sql, column=column, most=_MOST_ANSWERS))
        if len(found) == _MOST_ANSWERS:
            message = f"{self.source}: {name} has {_MOST_ANSWERS:,} values or more, where a few are expected."
            raise Refused("bad_label", message, "Name a column of decisions or outcomes, such as 1 and 0.")
        return self._values.setdefault(name, found["value"].drop_nulls().to_list())

    def in_condition(self, name: str, use: Use) -> str:
        """A column of `where`. Text takes the type of what it is compared with."""
        stored = self.table.columns[name]
        if use == "date":
            return str(self.day(name))
        if use == "truth":
            return f"{self._truth(name)} = 1"
        if use == "flag":
            stored = [_with_truths_as_numbers(each) for each in stored]
        # Engines write times and fractions in ways of their own.
        if use == "letters" and (others := {each.kind for each in stored} - {"text", "whole", "date"}):
            raise Refused(
                "bad_column_type",
                f"{self.source}: {name} has a type ({min(others)}) that cannot be treated as text.",
                "Compare it with a value, as in amount >= 0.5, day >= '2025-01-01' or year(day) = 2025.",
            )
        if len(stored) == 1 and stored[0].kind != "text" and use != "letters":
            return _unless_nan(stored[0].sql) if stored[0].kind == "float" else stored[0].sql
        if use in ("number", "flag"):
            numbers = self._usable(name, stored, "text", "whole", "float", "decimal")
            number = _unless_nan(_first_of([self._number(name, each, strict=True) for each in numbers]))
            if found := self.find_faulty(f"abs({finite(number)}) >= {2**53}"):
                message = f"{self.source}: {found[0]:,} values of {name} are too long to be compared as numbers."
                raise Refused("ambiguous_value", message, "Compare them as text, with the number in single quotes.")
            return number
        if use == "time" or (use == "unknown" and not all(each.typed and each.kind == "text" for each in stored)):
            role = "a time of day" if use == "time" else "another column, and may hold numbers, dates or words"
            message = f"{self.source}: {name} is stored as text, and is compared with {role}."
            raise Refused("ambiguous_value", message, "Give the column its type in the source.")
        read = spellings.key if use == "code" else spellings.trimmed
        return f"nullif(nullif({read(_first_of([*map(_as_text, stored)]))}, ''), 'NaN')"

    def count_where(self, condition: str) -> int:
        return row_count(self.engine, f"(SELECT 1 AS one FROM {self.sql} AS r WHERE {condition})")

    def find_faulty(self, condition: str) -> tuple[int, str] | None:
        """Return how many of the job's rows meet a condition, and where the first is. None if none does."""
        places = f"SELECT {FILE} AS file, {ROW} AS line FROM {self._checked} AS r WHERE {condition}"
        return offenders(self.engine, f"({places})", self.table.places)

    def _stored(self, name: str, *usable: ColumnKind) -> Sequence[Column]:
        return self._usable(name, self.table.columns[name], *usable)

    def _usable(self, name: str, stored: Sequence[Column], *usable: ColumnKind) -> Sequence[Column]:
        for each in stored:
            if each.kind not in usable:
                raise Refused(
                    "bad_column_type",
                    f"{self.source}: {name} has a type ({each.type}) that cannot serve here.",
                    f"Name another column, or store it as one of: {', '.join(usable)}.",
                )
        return stored

    def _truth(self, name: str) -> str:
        try:
            return self.answer(name, DECISIONS)
        except Refused as refusal:
            if refusal.code != "bad_label":
                raise
            message = f"{self.source}: {name} holds other values than true and false."
            raise Refused("bad_value", message, "Compare it with a value, as in product = 'auto'.") from None

    def _answer_text(self, stored: Sequence[Column]) -> str:
        if len(stored) == 1 and stored[0].kind in ("whole", "boolean"):
            return stored[0].sql
        return _first_of([f"CAST({each.sql} AS VARCHAR)" for each in stored])

    def _key_as_text(self, name: str, column: Column, refuse_rounded: bool) -> str:
        text = f"CAST({column.sql} AS VARCHAR)"
        if column.kind == "whole":
            return text
        if column.kind == "text":
            # Text that was never typed has most likely been through a spreadsheet, so every job says so.
            if (refuse_rounded or not column.typed) and (found := self.find_faulty(spellings.has_exponent(text))):
                raise rounded_ids(self.source, name, *found)
            return f"nullif({text}, '')" if column.typed else spellings.key(column.sql)
        present, rounded = _unless_nan(column.sql), ""
        if column.kind == "float":
            rounded = f"OR abs({present}) >= {2**24 if column.type in ('float', 'real') else 2**53}"
        if found := self.find_faulty(f"{present} <> floor({present}) {rounded}"):
            raise Refused(
                "bad_id",
                f"{self.source}: {found[0]:,} values of {name} are fractions, or too large for a float to keep.",
                "Store ids as whole numbers or as text.",
            )
        # PostgreSQL keeps only 15 digits on the way from a float to a decimal.
        whole = f"CAST({present} AS BIGINT)" if column.kind == "float" else present
        return f"CAST(CAST({whole} AS DECIMAL(38, 0)) AS VARCHAR)"

    def _number(self, name: str, column: Column, strict: bool) -> str:
        settings = self.request.settings
        if column.kind != "text":
            # Through text, every engine arrives at the float that is nearest to a decimal.
            value = f"CAST({column.sql} AS VARCHAR)" if column.kind == "decimal" else column.sql
            return self._unless_listed_as_missing(f"CAST({value} AS DOUBLE)")
        text = self._text_unless_listed_as_missing(column)
        plain = f"TRY_CAST({text} AS DOUBLE)"
        unread = f"CASE WHEN {plain} IS NULL THEN NOT {spellings.is_missing(text)} END"
        if not (self.table.reads_spellings or strict) or (settings.decimal != "," and not self.count_where(unread)):
            return self._unless_listed_as_missing(plain)
        marks = [settings.decimal] if settings.decimal else [".", ","]
        decimal, missing = self.request.setting("decimal"), self.request.setting("missing_values")
        conventions = Conventions(
            name,
            text,
            [read(text, mark) for read in (spellings.number, spellings.percentage) for mark in marks],
            "numbers",
            ambiguity_remedy=f'Set {decimal} to "." or ",", whichever comes before the fraction.',
            unread_remedy=f"If they mean that there is no value, list them in {missing}. "
            "Otherwise correct them, so that all of a file's numbers are written in one way.",
        )
        return self._unless_listed_as_missing(read_by_file(self.engine, self.table, self.sql, conventions, strict))

    def _day(self, name: str, column: Column) -> str:
        if column.kind in ("date", "time", "zoned_time"):
            return f"CAST({column.sql} AS DATE)"
        text, given = self._text_unless_listed_as_missing(column), self.request.settings.date_format
        iso = f"(substr({text}, 1, 4) || '-' || substr({text}, 5, 2) || '-' || substr({text}, 7))"
        iso = text if column.kind == "text" else iso
        if given in (None, "%Y-%m-%d", "%Y%m%d") and not self.count_where(f"NOT {spellings.is_iso_day(iso)}"):
            return f"TRY_CAST({iso} AS DATE)"
        setting = self.request.setting("date_format")
        if given and self.table.reads_spellings:
            self._refuse_unless_a_date_format(given, setting)
        conventions = Conventions(
            name,
            text,
            spellings.days(text, given),
            "dates",
            ambiguity_remedy=f'Set {setting} to "%d/%m/%Y" if the day comes first, or to "%m/%d/%Y", '
            "with the file's own separator, and %y for a year of two digits.",
            unread_remedy=f'Set {setting} to the way they are written, such as "%d/%m/%Y", or to '
            f'"{spellings.SERIAL_DATES}" for a spreadsheet\'s numbers such as 45720. '
            f"If they mean that there is no date, list them in {self.request.setting('missing_values')}.",
        )
        return read_by_file(self.engine, self.table, self.sql, conventions, strict=True)

    def _refuse_unless_a_date_format(self, given: str, setting: str) -> None:
        try:
            self.engine.query(f"SELECT try_strptime('', {literal(given)}) IS NULL AS unread")
        except Refused:
            remedy = 'Write it with the codes of strptime, such as "%d/%m/%Y" or "%b %d %y %H:%M".'
            raise Refused("bad_config", f"{setting} has a code that is not known.", remedy) from None

    def _text_unless_listed_as_missing(self, column: Column) -> str:
        text = _as_text(column)
        if not (words := [fold(value) for value in self.request.settings.missing_values]):
            return text
        return f"CASE WHEN lower({spellings.trimmed(text)}) NOT IN ({literals(words)}) THEN {text} END"

    def _unless_listed_as_missing(self, number: str) -> str:
        codes = spellings.numbers_among(self.request.settings.missing_values)
        return f"CASE WHEN {number} NOT IN ({literals(codes)}) THEN {number} END" if codes else number


def rounded_ids(source: str, name: str, count: int, first: str) -> Refused:
    return Refused(
        "bad_id",
        f"{source}: {count:,} values of {name} are written like 4.1034E+15, "
        f"so a spreadsheet or another program has rounded them{first}.",
        "Export the ids again from where they came from, as text. The lost digits cannot be restored.",
    )


def _first_of(values: Sequence[str]) -> str:
    return values[0] if len(values) == 1 else f"coalesce({', '.join(values)})"


def _with_truths_as_numbers(column: Column) -> Column:
    if column.kind == "boolean":
        return replace(column, sql=f"CAST({column.sql} AS INTEGER)", type="integer", kind="whole")
    if column.kind != "text":
        return column
    word = f"lower({spellings.trimmed(text := _as_text(column))})"
    cases = [f"WHEN {word} IN ({literals(spellings.answers_meaning(digit))}) THEN '{digit}'" for digit in "10"]
    return replace(column, sql=f"CASE {' '.join(cases)} ELSE {text} END")


def _as_text(column: Column) -> str:
    is_fractional = column.kind in ("float", "decimal")
    return spellings.plain_number(column.sql) if is_fractional else f"CAST({column.sql} AS VARCHAR)"


def _unless_nan(number: str) -> str:
    """In SQL, unlike elsewhere, NaN equals itself."""
    return f"CASE WHEN CAST({number} AS DOUBLE) <> CAST('NaN' AS DOUBLE) THEN {number} END"
