"""Shows users the statements that a job runs, as each engine receives them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fairops.config.secrets import mask_passwords

ShowSql = Callable[[str], None]

# Statements can hold scores and ids, so they reach only whoever asked for them, and no application's own log.
_LOG = logging.Logger("fairops.sql")
_SECRETS: set[str] = set()


class _Handler(logging.Handler):
    """A logging handler that passes each message to a function."""

    def __init__(self, show: ShowSql) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


@contextmanager
def show_statements(show: ShowSql | None) -> Iterator[None]:
    """Pass each statement that runs inside this block to `show`, if there is one."""
    if show is None:
        yield
        return
    handler = _Handler(show)
    _LOG.addHandler(handler)
    try:
        yield
    finally:
        _LOG.removeHandler(handler)


def hide_in_statements(secret: str) -> None:
    """Mask a secret wherever it appears in a statement that is shown."""
    _SECRETS.add(secret)


def log_statement(engine: str, sql: str) -> None:
    """Show a statement that is about to run, with secrets and written passwords masked."""
    if _LOG.handlers:
        for secret in _SECRETS:
            sql = sql.replace(secret, "***")
        _LOG.info("-- %s\n%s;", engine, mask_passwords(sql))
