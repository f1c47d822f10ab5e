"""Turns Airflow connections into the environment variables that fairops.toml reads with ${NAME}."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from fairops.airflow.options import ConnectionPart
from fairops.errors import Refused

_FIELDS = ("host", "port", "schema", "login", "password")
# Keys of a connection's extra that are meant for Airflow's own PostgreSQL hook, and not for libpq.
_FOR_THE_HOOK = re.compile(r"cursor|iam|redshift.*|cluster-identifier|workgroup-name|\w+_conn_id|sqlalchemy_\w+")


@contextmanager
def set_variables_from(connections: Mapping[str, ConnectionPart]) -> Iterator[None]:
    """Set environment variables from connections inside this block, and mask their secrets in the task's log."""
    values = {name: _read_value(part) for name, part in connections.items()}
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    if salt := os.environ.get("FAIROPS_SALT"):
        mask_secret(salt)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _read_value(part: ConnectionPart) -> str:
    """Return a connection's URL, or the one field or key of its extra that is named."""
    if isinstance(part, str):
        url = _build_url(_fetch_connection(part))
        mask_secret(url.partition("://")[2])
        return url
    name, field = part
    connection = _fetch_connection(name)
    value = getattr(connection, field) if field in _FIELDS else connection.extra_dejson.get(field)
    if not value:
        remedy = f"Fill it in, or name one of {', '.join(_FIELDS)}, or a key of its extra."
        raise Refused("bad_connection", f"The Airflow connection {name!r} has no {field}.", remedy)
    return str(value)


def _build_url(connection: Connection) -> str:
    """Return a connection as a URL. A PostgreSQL one is written as libpq reads it."""
    scheme, _, rest = str(connection.get_uri()).partition("://")
    if scheme not in ("postgres", "postgresql"):
        return f"{scheme}://{rest}"
    # Airflow writes the extra in ways that libpq refuses or misreads: as one __extra__, or with + for a space.
    options = {}
    for key, value in connection.extra_dejson.items():
        if value is not None and not _FOR_THE_HOOK.fullmatch(key):
            options[key] = int(value) if isinstance(value, bool) else value
    url = f"postgresql://{rest.partition('?')[0]}"
    return f"{url}?{urlencode(options, quote_via=quote)}" if options else url


def _fetch_connection(name: str) -> Connection:
    """Return a connection from Airflow, and have its password masked in the log."""
    try:
        connection: Connection = Connection.get(name)
    except AirflowNotFoundException:
        remedy = "Add it under Admin > Connections, or correct `connections` in the DAG file."
        raise Refused("no_connection", f"Airflow has no connection {name!r}.", remedy) from None
    if connection.password:
        mask_secret(connection.password)
        mask_secret(quote(connection.password, safe=""))
    return connection
