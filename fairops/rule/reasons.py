"""The upstream model's reason codes, which a record keeps in one column of text, with a line for each."""

from collections.abc import Sequence

from fairops.core.groups import fold, tidy

_NO_REASON = ("", "na", "n/a", "nan", "null", "none", "-")


def build_reasons_sql(columns: Sequence[str]) -> str:
    """Return SQL that joins columns of text into the record's one. A line break within a reason becomes a space."""
    return " || chr(10) || ".join(f"replace({column}, chr(10), ' ')" for column in columns)


def split_reasons(recorded: str | None) -> list[str]:
    """Return a row's reasons in the order of their columns, without those that are empty or marked as missing."""
    return [tidy(line) for line in (recorded or "").split("\n") if fold(line) not in _NO_REASON]
