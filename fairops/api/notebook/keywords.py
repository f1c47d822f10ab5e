"""Turns keywords into the settings that jobs take, and the settings that jobs' messages name back into keywords."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import polars as pl

from fairops.api.tables import list_columns
from fairops.config.load import validate_settings
from fairops.config.settings import Config
from fairops.errors import FairopsError, Refused
from fairops.jobs.in_memory import TABLE

# pandas takes any such value for a column's name.
ColumnName = Hashable
ColumnNames = ColumnName | Sequence[ColumnName]

_NAME = "fairops"
_MOST_NAMES = 100  # more than this are a column's values
_SETTING = re.compile(
    r"(?<![\w.'-])(?:(?:scores|groups|outcomes|audit|fit|report)\.(?P<key>[a-z_]+)(?:\.\w+)?(?:\[\d+\])?"
    r"|--(?P<flag>[a-z][a-z-]*))"
    r"(?: = (?P<value>true|false)| [A-Z]+\b)?"
)
_RENAMED = {"outcomes.unknown": "pending", "scores.id": "person", "--score": "scores"}
# Advice that makes sense only for a file, a store or a range of dates.
_REWORDED = {
    "Check the source, --from and --to, and outcomes.matures_after_days.": "Check the table and outcomes.label.",
    "Check the source, --from and --to.": "Check the table.",
    "check the column, --from and --to.": "check the column.",
    "choose the dates that it covers with --from and --to.": "pass only the rows that it covers.",
    "choose more dates with --from and --to.": "pass more rows.",
    "Choose its dates with --from and --to.": "Pass only its rows.",
    ", in the source or with scores.query.": ".",
    "Check outcomes.label, and that ids are written alike in both sources (7 is not 007).": "Check outcomes.label.",
    "Give --score COLUMN once for each.": "List them in --score.",
    "Set fit.reference or --reference": "Set fit.reference",
    "Run `fairops check`, compare": "Compare",
    "Promoting it needs --allow-trivial.": "Deciding with it needs --allow-trivial = true.",
    "add --criterion max_profit": 'pass criterion="max_profit"',
    "rename it in the source": "rename it in the table",
    "Pass --group-blind, or set fit.group_blind = true,": "Pass fit.group_blind = true",
    "or leave the flag out": "or leave the keyword out",
    "Correct the setting. docs/configuration.md lists them all.": "Correct the keyword. docs/notebook.md has them all.",
    "Correct the setting": "Correct the keyword",
    "the settings do not say": "the keywords do not say",
}
# The same for what the pages advise. A command stands in a <code> element.
_REWORDED_ON_PAGES = {
    "tables/segments.csv has them all.": "<code>segments</code> has them all.",
    ", with this folder as the record of the search.": ". For a record of the search, run it as a command.",
    "add --min-impact-ratio 0.8.": "pass <code>min_impact_ratio=0.8</code>.",
}
_CALLS = {
    "fairops audit --by COLUMN": "by=",
    "fairops audit --control COLUMN": "controls=",
    "fairops alternatives": "fairops.alternatives",
    "fairops fit --no-randomize": "fairops.fit(..., randomize=False)",
}
_SECTION = re.compile(r"^(scores|groups|outcomes|audit|fit): ", re.MULTILINE)


class Keywords:
    """The keywords of one call on one table. It notes each column that they name, so that only those are read."""

    def __init__(self, frame: object) -> None:
        self.named_columns: list[str] = []
        self._columns = list_columns(frame)

    def name_column(self, keyword: str, given: ColumnName) -> str | None:
        """Return the name of the one column that a keyword names, as text. None if it was not given."""
        if given is None:
            return None
        name = _as_plain(given) if isinstance(given, np.generic) else given
        is_label_of_several_levels = isinstance(name, tuple) and str(name) in self._columns
        if isinstance(name, Iterable | pl.Expr) and not (isinstance(name, str) or is_label_of_several_levels):
            raise _build_not_a_name_error(keyword, given)
        if not str(name):
            raise Refused("bad_arguments", f"{keyword}= is empty.", "Give the name of a column.")
        self.named_columns.append(str(name))
        return str(name)

    def name_columns(self, keyword: str, given: ColumnNames) -> list[str]:
        """Return the names of the columns that a keyword names, whether it is one name or a list."""
        if given is None:
            return []
        is_one_name = isinstance(given, str) or (isinstance(given, tuple) and str(given) in self._columns)
        several = list(islice(given, _MOST_NAMES + 1)) if isinstance(given, Iterable) and not is_one_name else [given]
        # A Series or a table holds values, whereas a list, an array or an Index may hold names.
        if type(given).__name__ in ("Series", "DataFrame", "ChunkedArray") or len(several) > _MOST_NAMES:
            raise _build_not_a_name_error(keyword, given)
        return [name for each in several if (name := self.name_column(keyword, each))]

    def reword(self, text: str) -> str:
        """Return a job's message as it reads for this call."""
        return name_keywords(text, self._columns)

    @contextmanager
    def rewording_errors(self) -> Iterator[None]:
        """Have the errors of this block name keywords."""
        try:
            yield
        except FairopsError as error:
            raise type(error)(error.code, self.reword(error.message), self.reword(error.remedy)) from None


def name_keywords(text: str, columns: Sequence[str]) -> str:
    """Return a job's message with a keyword, such as `favorable=`, for each setting or flag that it names."""

    def name_keyword(found: re.Match[str]) -> str:
        if any(found[0] in column for column in columns):  # nested JSON gives names such as scores.final
            return found[0]
        written = found[0].partition(" ")[0]
        keyword = _RENAMED.get(written, found["key"] or found["flag"].replace("-", "_"))
        return f"{keyword}={(found['value'] or '').title()}"

    for advice, for_a_table in _REWORDED.items():
        text = text.replace(advice, for_a_table)
    return _SETTING.sub(name_keyword, _SECTION.sub("", text)).replace("=: ", "= ")


def name_calls(page: str) -> str:
    """Return a page that advises calls and keywords, where it advised commands and flags."""

    def name_call(code: re.Match[str]) -> str:
        call = _CALLS.get(re.sub(r"<[^>]*>", "", code[0]))
        return f"<code>{call}</code>" if call else code[0]

    for advice, for_a_table in _REWORDED_ON_PAGES.items():
        page = page.replace(advice, for_a_table)
    return re.sub(r"<code>.*?</code>", name_call, page)


def build_config(scores: Mapping[str, object], **sections: Mapping[str, object] | None) -> Config:
    """Return a checked configuration whose source is the table in memory. None stands for a keyword not given."""
    raw: dict[str, object] = {"name": _NAME}
    for name, section in {"scores": {**scores, "source": TABLE}, **sections}.items():
        if section is not None:
            raw[name] = {key: _as_plain(value) for key, value in section.items() if value is not None}
    return validate_settings(Config, raw)


def _as_plain(value: object) -> object:
    """Return a value with Python's own numbers and lists in place of those of numpy and pandas, and keys as text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        return [each if isinstance(each, tuple) else _as_plain(each) for each in value]
    return value


def _build_not_a_name_error(keyword: str, given: object) -> Refused:
    return Refused(
        "bad_arguments",
        f"{keyword}= takes a column's name, and was given a value of type {type(given).__name__}.",
        "Add the values to the table as a column, and pass the name of that column.",
    )
