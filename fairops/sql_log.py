"""Showing users the statements that a job runs, as each engine receives them."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from fairops.config.secrets import mask_passwords

ShowSql = Callable[[str], None]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_QUOTED = re.compile(r"""("[^"]*")|'(?:[^']|'')*'""")  # a name, or else a text


@dataclass(frozen=True)
class _Listener:
    show: ShowSql
    secrets: set[str] = field(default_factory=set)


# Statements can hold scores and ids, so they reach only the job that asked for them, and no application's own log.
_listener: ContextVar[_Listener | None] = ContextVar("sql_listener", default=None)


@contextmanager
def show_statements(show: ShowSql | None) -> Iterator[None]:
    """Pass each statement that this thread runs inside the block to `show`, if there is one."""
    token = _listener.set(_Listener(show) if show else None)
    try:
        yield
    finally:
        _listener.reset(token)


def hide_in_statements(secret: str) -> None:
    """Mask a secret wherever it appears in a statement that is shown."""
    if listener := _listener.get():
        listener.secrets.add(secret)


def log_statement(engine: str, sql: str) -> None:
    """Show a statement that is about to run, under a comment that says what asked for it. Secrets are masked."""
    if listener := _listener.get():
        for secret in listener.secrets:
            sql = sql.replace(secret, "***")
        listener.show(f"-- {engine}: {_find_purpose()}\n{_QUOTED.sub(_spell_out_controls, mask_passwords(sql))};")


def _find_purpose() -> str:
    """Return the names of the two nearest functions outside the engines, as in "read number, count where"."""
    names = [
        frame.f_code.co_name.strip("_").replace("_", " ")
        for frame, _ in traceback.walk_stack(None)
        if frame.f_code.co_name.isidentifier()
        and re.match(r"fairops\.(jobs|warehouse\.(?!engines))", frame.f_globals.get("__name__", ""))
    ]
    return ", ".join(reversed(names[:2]))


def _spell_out_controls(quoted: re.Match[str]) -> str:
    """Return a quoted text with its tabs and the like written as chr(), which a terminal shows and SQL reads alike."""
    if quoted[1] or not _CONTROL_CHARACTER.search(quoted[0]):
        return quoted[0]
    spelled = _CONTROL_CHARACTER.sub(lambda found: f"' || chr({ord(found[0])}) || '", quoted[0])
    return f"({spelled})"
