"""The stored form of a message, which waits in the log until every target has received it."""

from typing import Literal

from fairops.values import Value

MessageLevel = Literal["failure", "warning", "success", "info"]


class Notice(Value):
    """One incident's part of a message. A pager takes each on its own, and resolves it by its key."""

    key: str
    title: str
    body: str
    level: MessageLevel


class Message(Value):
    """All that one run has to tell. A pager gets its notices one by one, and any other target gets it whole."""

    id: str
    title: str
    body: str
    level: MessageLevel
    notices: list[Notice] | None = None  # None in format 1
