"""Says what a column means, as SQL over its table: an id, a number, a weight, a date, an answer or text."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Literal

from fairops.core.groups import fold
from fairops.errors import Refused
from fairops.limits import MAX_WEIGHT
from fairops.sqltext import keep_if_finite, literal, literals, query
from fairops.warehouse.columns import spellings
from fairops.warehouse.columns.answers import DECISIONS, Answers
from fairops.warehouse.columns.conventions import Conventions, read_by_file
from fairops.warehouse.engines.engine import Engine, count_rows, find_offenders
from fairops.warehouse.sources.table import FILE, PATH_DAY, ROW, Column, ColumnKind, SourceTable
from fairops.wording import format_count

# What a condition does with a column. A code is a whole number in quotes, which 1.0 also matches. A flag is 1 or 0,
# which true and false also match. Letters are what LIKE and the functions of text look at.
Use = Literal["number", "flag", "date", "time", "truth", "text", "letters", "code", "unknown"]
_MOST_ANSWERS = 1_000
NUMBER_KINDS: tuple[ColumnKind, ...] = ("text", "whole", "float", "decimal")  # the kinds that can hold a number


class Columns:
    """An opened source, with methods that check a column and return SQL that reads it in a given role.

    A source may store one column in several types. Each is read in its own, and a row has a value in one.
    """

    def __init__(self, engine: Engine, table: SourceTable) -> None:
        self.engine = engine
        self.table = table
        self.request = table.request
        self.source = table.request.name
        self.sql = table.sql  # the rows that exist for this project, fit to follow FROM
        self.checked_sql = table.sql  # those of them whose faults matter to this job
        self._days: dict[str | None, str | None] = {}
        self._values: dict[str, list[str | int | bool]] = {}

    def with_only_rows(self, condition: str) -> "Columns":
        """Return the same columns with only the rows that meet a condition."""
        kept = Columns(self.engine, self.table)
        kept.sql = kept.checked_sql = f"(SELECT * FROM {self.sql} AS r WHERE {condition})"
        return kept

    def with_checks_only_on(self, condition: str) -> "Columns":
        """Return the same columns and rows, but look for faults only in the rows that meet a condition."""
        narrowed = copy(self)
        narrowed.checked_sql = f"(SELECT * FROM {self.sql} AS r WHERE {condition})"
        return narrowed

    def has(self, name: str | None) -> bool:
        """Return whether this column was asked for, and the source has it."""
        return name in self.table.columns

    def read_text(self, name: str | None) -> str:
        """Return SQL for a protected value or a model's name. A missing value or column is the empty text."""
        if not (name and self.has(name)):
            return "''"
        stored = self._get_stored(name, *NUMBER_KINDS, "boolean", "date")
        kinds = {each.kind for each in stored}
        if "boolean" in kinds and kinds & {"whole", "float", "decimal"}:
            message = f"{self.source}: {name} is true or false in some files, and a number in others."
            raise Refused("bad_column_type", message, "Store it in one way, so that each group has one name.")
        return _coalesce([*map(_as_text, stored), "''"])

    def read_key(self, name: str | None, refuse_rounded: bool = True) -> tuple[str, bool]:
        """Return SQL for an id, and whether it is a whole number. As text, it is what the coin is drawn from.

        Looking for rounded ids reads them all, which a caller can leave out if it uses none, or looks itself.
        """
        if name is None:
            return "CAST(NULL AS VARCHAR)", False
        stored = self._get_stored(name, *NUMBER_KINDS)
        if len(stored) == 1 and stored[0].kind == "whole":
            return stored[0].sql, True
        # Beside any other whole number, an unsigned 64-bit one would need more bits than Parquet has.
        if all(each.kind == "whole" and each.type != "ubigint" for each in stored):
            return _coalesce([f"CAST({each.sql} AS BIGINT)" for each in stored]), True
        return _coalesce([self._read_key_as_text(name, each, refuse_rounded) for each in stored]), False

    def read_number(self, name: str, strict: bool) -> str:
        """Return SQL for a column as a double.

        Text that is neither a number nor a mark for "missing" is refused if `strict`, else NULL.
        """
        stored = self._get_stored(name, *NUMBER_KINDS)
        return _coalesce([self._read_stored_number(name, each, strict) for each in stored])

    def read_weight(self, name: str) -> str:
        """Return SQL for a row's weight, and refuse weights that are missing or out of range.

        A file without the column has one person in each row.
        """
        weight = self.read_number(name, strict=True)
        if lacking := self.table.files_lacking.get(name):
            weight = f"CASE WHEN {FILE} IN ({literals(lacking)}) THEN {literal(1.0)} ELSE {weight} END"
        if found := self.find_faulty(f"{weight} IS NULL OR NOT {weight} BETWEEN 0 AND {literal(MAX_WEIGHT)}"):
            count, first = found
            raise Refused(
                "bad_weight",
                f"{self.source}: {name} has {format_count(count, 'value that is', 'values that are')} "
                f"negative, missing or above {MAX_WEIGHT:g}{first}.",
                "A weight is the number of people that a row stands for. Correct them.",
            )
        return weight

    def read_day(self, name: str | None) -> str | None:
        """Return SQL for a row's business date: from its column if its file has one, else from its path, else None."""
        path_day = PATH_DAY if self.table.has_path_day else None
        if not (name and self.has(name)):
            return path_day
        if name not in self._days:
            stored = self._get_stored(name, *NUMBER_KINDS, "date", "time", "zoned_time")
            self._days[name] = _coalesce([self._read_stored_day(name, each) for each in stored])
        if path_day and (lacking := self.table.files_lacking.get(name)):
            return f"CASE WHEN {FILE} IN ({literals(lacking)}) THEN {path_day} ELSE {self._days[name]} END"
        return self._days[name]

    def read_answer(self, name: str, answers: Answers) -> str:
        """Return SQL that is 1 for yes, 0 for no, and NULL for neither. A value of unknown meaning is refused."""
        stored = self._get_stored(name, *NUMBER_KINDS, "boolean")
        if answers.are_default and all(each.kind == "boolean" for each in stored):
            return _coalesce([f"CAST({each.sql} AS INTEGER)" for each in stored])
        column = self._read_raw_answer(stored)
        yes, no = answers.split(self.list_values(name), f"{self.source}: {name}")
        cases = []
        if yes:
            cases.append(f"WHEN {column} IN ({literals(yes)}) THEN 1")
        if no:
            cases.append(f"WHEN {column} IN ({literals(no)}) THEN 0")
        return f"CASE {' '.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"

    def refuse_misspelt(self, name: str, answers: Answers) -> None:
        """Refuse a column that suggests that a listed value is misspelt, where yes is listed and no is not."""
        if answers.yes and not answers.no:
            answers.refuse_misspelt(self.list_values(name), f"{self.source}: {name}")

    def list_values(self, name: str) -> list[str | int | bool]:
        """Return the distinct values of a column that should have only a few."""
        if name in self._values:
            return self._values[name]
        column = self._read_raw_answer(self._get_stored(name, *NUMBER_KINDS, "boolean"))
        found = self.engine.query(query("read/values", rows=self.sql, column=column, most=_MOST_ANSWERS))
        if len(found) == _MOST_ANSWERS:
            message = f"{self.source}: {name} has {_MOST_ANSWERS:,} values or more, where a few are expected."
            raise Refused("bad_label", message, "Name a column of decisions or outcomes, such as 1 and 0.")
        self._values[name] = found["value"].drop_nulls().to_list()
        return self._values[name]

    def read_in_condition(self, name: str, use: Use) -> str:
        """Return SQL for a column in `where`. Text takes the type of what it is compared with, which `use` says."""
        stored = self.table.columns[name]
        if use == "date":
            return str(self.read_day(name))
        if use == "truth":
            return f"{self._read_truth(name)} = 1"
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
            return _null_nan(stored[0].sql) if stored[0].kind == "float" else stored[0].sql
        if use in ("number", "flag"):
            numbers = self._require_kinds(name, stored, *NUMBER_KINDS)
            number = _null_nan(_coalesce([self._read_stored_number(name, each, strict=True) for each in numbers]))
            if found := self.find_faulty(f"abs({keep_if_finite(number)}) >= {2**53}"):
                message = f"{self.source}: {found[0]:,} values of {name} are too long to be compared as numbers."
                raise Refused("ambiguous_value", message, "Compare them as text, with the number in single quotes.")
            return number
        if use == "time" or (use == "unknown" and not all(each.typed and each.kind == "text" for each in stored)):
            role = "a time of day" if use == "time" else "another column, and may hold numbers, dates or words"
            message = f"{self.source}: {name} is stored as text, and is compared with {role}."
            raise Refused("ambiguous_value", message, "Give the column its type in the source.")
        read = spellings.normalize_key if use == "code" else spellings.trim
        return f"nullif(nullif({read(_coalesce([*map(_as_text, stored)]))}, ''), 'NaN')"

    def count_where(self, condition: str) -> int:
        """Return how many rows meet a condition."""
        return count_rows(self.engine, f"(SELECT 1 AS one FROM {self.sql} AS r WHERE {condition})")

    def find_faulty(self, condition: str) -> tuple[int, str] | None:
        """Return how many of the job's rows meet a condition, and where the first is. None if none does."""
        places = f"SELECT {FILE} AS file, {ROW} AS line FROM {self.checked_sql} AS r WHERE {condition}"
        return find_offenders(self.engine, f"({places})", self.table.places)

    def _get_stored(self, name: str, *usable: ColumnKind) -> Sequence[Column]:
        """Return the column in each type that it is stored in, all of which must be of a `usable` kind."""
        return self._require_kinds(name, self.table.columns[name], *usable)

    def _require_kinds(self, name: str, stored: Sequence[Column], *usable: ColumnKind) -> Sequence[Column]:
        """Return `stored` as it is, and refuse it if any of it is not of a `usable` kind."""
        for each in stored:
            if each.kind not in usable:
                raise Refused(
                    "bad_column_type",
                    f"{self.source}: {name} has a type ({each.type}) that cannot serve here.",
                    f"Name another column, or store it as one of: {', '.join(usable)}.",
                )
        return stored

    def _read_truth(self, name: str) -> str:
        """Return SQL that is 1 for true and 0 for false. Any other value that is not missing is refused."""
        try:
            return self.read_answer(name, DECISIONS)
        except Refused as refusal:
            if refusal.code != "bad_label":
                raise
            message = f"{self.source}: {name} holds other values than true and false."
            raise Refused("bad_value", message, "Compare it with a value, as in product = 'auto'.") from None

    def _read_raw_answer(self, stored: Sequence[Column]) -> str:
        """Return SQL for an answer as it is stored: a whole number or a boolean if it is only that, and else text."""
        if len(stored) == 1 and stored[0].kind in ("whole", "boolean"):
            return stored[0].sql
        return _coalesce([f"CAST({each.sql} AS VARCHAR)" for each in stored])

    def _read_key_as_text(self, name: str, column: Column, refuse_rounded: bool) -> str:
        """Return SQL for an id in one stored type as text. Fractions, and ids that have lost digits, are refused."""
        text = f"CAST({column.sql} AS VARCHAR)"
        if column.kind == "whole":
            return text
        if column.kind == "text":
            # Text that was never typed has most likely been through a spreadsheet, so every job says so.
            if (refuse_rounded or not column.typed) and (found := self.find_faulty(spellings.has_exponent(text))):
                raise build_rounded_ids_error(self.source, name, *found)
            return f"nullif({text}, '')" if column.typed else spellings.normalize_key(column.sql)
        present = _null_nan(column.sql)
        rounded = ""
        if column.kind == "float":
            exact_below = 2**24 if column.type in ("float", "real") else 2**53
            rounded = f"OR abs({present}) >= {exact_below}"
        if found := self.find_faulty(f"{present} <> floor({present}) {rounded}"):
            raise Refused(
                "bad_id",
                f"{self.source}: {found[0]:,} values of {name} are fractions, or too large for a float to keep.",
                "Store ids as whole numbers or as text.",
            )
        # PostgreSQL keeps only 15 digits on the way from a float to a decimal.
        whole = f"CAST({present} AS BIGINT)" if column.kind == "float" else present
        return f"CAST(CAST({whole} AS DECIMAL(38, 0)) AS VARCHAR)"

    def _read_stored_number(self, name: str, column: Column, strict: bool) -> str:
        """Return SQL for a column in one stored type as a double. Text is read by each file's own convention."""
        settings = self.request.settings
        if column.kind != "text":
            # Through text, every engine arrives at the float that is nearest to a decimal.
            value = f"CAST({column.sql} AS VARCHAR)" if column.kind == "decimal" else column.sql
            return self._null_missing_codes(f"CAST({value} AS DOUBLE)")
        text = self._null_missing_words(column)
        plain = f"TRY_CAST({text} AS DOUBLE)"
        unread = f"CASE WHEN {plain} IS NULL THEN NOT {spellings.is_missing(text)} END"
        if not self.table.reads_spellings and not strict:
            return self._null_missing_codes(plain)
        if settings.decimal != "," and not self.count_where(unread):  # a plain cast reads every value
            return self._null_missing_codes(plain)
        marks = [settings.decimal] if settings.decimal else [".", ","]
        decimal, missing = self.request.setting("decimal"), self.request.setting("missing_values")
        conventions = Conventions(
            name,
            text,
            [read(text, mark) for read in (spellings.parse_number, spellings.parse_percentage) for mark in marks],
            "numbers",
            ambiguity_remedy=f'Set {decimal} to "." or ",", whichever comes before the fraction.',
            unread_remedy=f"If they mean that there is no value, list them in {missing}. "
            "Otherwise correct them, so that all of a file's numbers are written in one way.",
        )
        return self._null_missing_codes(read_by_file(self.engine, self.table, self.sql, conventions, strict))

    def _read_stored_day(self, name: str, column: Column) -> str:
        """Return SQL for a column in one stored type as a date. Text is read by each file's own convention."""
        if column.kind in ("date", "time", "zoned_time"):
            return f"CAST({column.sql} AS DATE)"
        text = self._null_missing_words(column)
        date_format = self.request.settings.date_format
        if column.kind == "text":
            iso = text
        else:  # a number such as 20250304
            iso = f"(substr({text}, 1, 4) || '-' || substr({text}, 5, 2) || '-' || substr({text}, 7))"
        if date_format in spellings.YEAR_FIRST_FORMATS and not self.count_where(f"NOT {spellings.is_iso_day(iso)}"):
            return f"TRY_CAST({iso} AS DATE)"
        setting = self.request.setting("date_format")
        if date_format and self.table.reads_spellings:
            self._refuse_unless_a_date_format(date_format, setting)
        conventions = Conventions(
            name,
            text,
            spellings.list_date_readings(text, date_format),
            "dates",
            ambiguity_remedy=f'Set {setting} to "%d/%m/%Y" if the day comes first, or to "%m/%d/%Y", '
            "with the file's own separator, and %y for a year of two digits.",
            unread_remedy=f'Set {setting} to the way they are written, such as "%d/%m/%Y", or to '
            f'"{spellings.SERIAL_DATES}" for a spreadsheet\'s numbers such as 45720. '
            f"If they mean that there is no date, list them in {self.request.setting('missing_values')}.",
        )
        return read_by_file(self.engine, self.table, self.sql, conventions, strict=True)

    def _refuse_unless_a_date_format(self, date_format: str, setting: str) -> None:
        """Refuse a date format that the engine's strptime does not understand."""
        try:
            self.engine.query(f"SELECT try_strptime('', {literal(date_format)}) IS NULL AS unread")
        except Refused:
            remedy = 'Write it with the codes of strptime, such as "%d/%m/%Y" or "%b %d %y %H:%M".'
            raise Refused("bad_config", f"{setting} has a code that is not known.", remedy) from None

    def _null_missing_words(self, column: Column) -> str:
        """Return SQL for a column as text, and NULL where it is one of the source's `missing_values`."""
        text = _as_text(column)
        words = [fold(value) for value in self.request.settings.missing_values]
        if not words:
            return text
        return f"CASE WHEN lower({spellings.trim(text)}) NOT IN ({literals(words)}) THEN {text} END"

    def _null_missing_codes(self, number: str) -> str:
        """Return SQL for a number, and NULL where it is one of the source's `missing_values`, such as -999."""
        codes = spellings.pick_numbers(self.request.settings.missing_values)
        return f"CASE WHEN {number} NOT IN ({literals(codes)}) THEN {number} END" if codes else number


def build_rounded_ids_error(source: str, name: str, count: int, first: str) -> Refused:
    """Return the error for `count` ids that are written with an exponent. `first` says where the first is."""
    return Refused(
        "bad_id",
        f"{source}: {name} has {format_count(count, 'value')} written like 4.1034E+15, "
        f"so a spreadsheet or another program has rounded them{first}.",
        "Export the ids again from where they came from, as text. The lost digits cannot be restored.",
    )


def _coalesce(values: Sequence[str]) -> str:
    return values[0] if len(values) == 1 else f"coalesce({', '.join(values)})"


def _with_truths_as_numbers(column: Column) -> Column:
    """Return a column in which true and false, as booleans or as words, have become 1 and 0."""
    if column.kind == "boolean":
        return replace(column, sql=f"CAST({column.sql} AS INTEGER)", type="integer", kind="whole")
    if column.kind != "text":
        return column
    text = _as_text(column)
    word = f"lower({spellings.trim(text)})"
    cases = [f"WHEN {word} IN ({literals(spellings.list_spellings(digit))}) THEN '{digit}'" for digit in "10"]
    return replace(column, sql=f"CASE {' '.join(cases)} ELSE {text} END")


def _as_text(column: Column) -> str:
    is_fractional = column.kind in ("float", "decimal")
    return spellings.format_number(column.sql) if is_fractional else f"CAST({column.sql} AS VARCHAR)"


def _null_nan(number: str) -> str:
    """Return SQL for a number with NULL in place of NaN. In SQL, unlike elsewhere, NaN equals itself."""
    return f"CASE WHEN CAST({number} AS DOUBLE) <> CAST('NaN' AS DOUBLE) THEN {number} END"
