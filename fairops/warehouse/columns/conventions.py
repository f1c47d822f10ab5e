"""Chooses how to read numbers and dates that are written as text. Each file is judged on its own values.

A convention is one way of writing them, such as a decimal comma or the day before the month. A reading is the SQL for a
column's value under one convention.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.errors import Refused
from fairops.sqltext import literals, query
from fairops.warehouse.columns import spellings
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.sources.table import FILE, SourceTable
from fairops.wording import format_count


@dataclass(frozen=True)
class Conventions:
    """The ways in which one column could be read."""

    name: str  # of the column
    text: str  # SQL for its text
    readings: Sequence[str]  # SQL for its value under each convention, NULL where it has none
    things: str  # "numbers" or "dates"
    ambiguity_remedy: str
    unread_remedy: str


def read_by_file(engine: Engine, table: SourceTable, rows: str, conventions: Conventions, strict: bool) -> str:
    """Return SQL that reads each file by the convention that reads most of it. A tie that matters is refused.

    Text that the convention cannot read is refused if `strict`, and is otherwise NULL.
    """
    request = table.request
    name = conventions.name
    readings = conventions.readings
    if not table.reads_spellings:
        raise Refused(
            "bad_value",
            f"{request.name}: not all values of {name} are plain {conventions.things}, "
            "the only kind that this engine reads.",
            f"Give the column its type, in the source or with a CAST in {request.setting('query')}.",
        )
    values = [f"v{index}" for index in range(len(readings))]
    found = engine.query(
        query(
            "read/readings",
            rows=rows,
            file=FILE,
            column=conventions.text,
            is_missing=spellings.is_missing(conventions.text),
            readings=", ".join(f"{reading} AS {value}" for reading, value in zip(readings, values, strict=True)),
            values=", ".join(values),
            unread=", ".join(
                f"CAST(coalesce(sum(row_count) FILTER ({value} IS NULL), 0) AS BIGINT)" for value in values
            ),
            examples=", ".join(f"min(written) FILTER ({value} IS NULL)" for value in values),
        )
    )
    files_by_reading = defaultdict(list)
    for file, ambiguous_example, unread, examples in found.sort("file").rows():
        place = table.places[file]
        source = place.name if place and place.name else request.name
        best = unread.index(min(unread))
        if ambiguous_example is not None and unread.count(unread[best]) > 1:
            message = f"{source}: {name} can be read in two ways, as with {ambiguous_example!r}."
            raise Refused("ambiguous_value", message, conventions.ambiguity_remedy)
        if unread[best] and (strict or ambiguous_example is not None):
            own_rows = f"(SELECT * FROM {rows} AS r WHERE {FILE} = {file})"
            if pair := _find_mixed_examples(engine, own_rows, conventions, readings[best]):
                message = f"{source}: {name} is written in two ways, as in {pair[0][:40]!r} and {pair[1][:40]!r}."
                missing = request.setting("missing_values")
                remedy = (
                    f"Write all of a file's {conventions.things} in one way. "
                    f"If one of these stands for no value, list it in {missing}."
                )
                raise Refused("bad_value", message, remedy)
            one, several = f"value that is not a {conventions.things[:-1]}", f"values that are not {conventions.things}"
            message = f"{source}: {name} has {format_count(unread[best], one, several)}"
            raise Refused("bad_value", f"{message}, such as {examples[best][:40]!r}.", conventions.unread_remedy)
        files_by_reading[readings[best]].append(file)
    commonest_first = sorted(files_by_reading, key=lambda reading: -len(files_by_reading[reading]))
    usual, *others = commonest_first or readings[:1]
    cases = [f"WHEN {FILE} IN ({literals(files_by_reading[reading])}) THEN {reading}" for reading in others]
    return f"CASE {' '.join(cases)} ELSE {usual} END" if cases else usual


def _find_mixed_examples(engine: Engine, rows: str, conventions: Conventions, usual: str) -> tuple[str, str] | None:
    """Return a value that only the usual reading can read, and one that only another can."""

    def select_example(reading: str, other: str) -> str:
        """Return SQL for a value that `reading` can read and `other` cannot."""
        return f"min({conventions.text}) FILTER (({reading}) IS NOT NULL AND ({other}) IS NULL)"

    for rival in conventions.readings:
        examples = f"SELECT {select_example(usual, rival)} AS a, {select_example(rival, usual)} AS b FROM {rows} AS r"
        own, other = engine.query(examples).row(0)
        if own and other:
            return own, other
    return None
