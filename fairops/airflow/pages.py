"""Hands a store's public pages to Airflow's API server, which serves them with plugin.py.

Tasks copy the pages to a place of their own. So the API server needs no access to any store, and has none to
restricted/.
"""

import logging
import re
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk.configuration import conf

from fairops.errors import FairopsError

if TYPE_CHECKING:
    from fairops.jobs.context import Context
    from fairops.store.files import Files

URL_PREFIX = "fairops"
PROJECT_NAME = re.compile(r"fairops_[A-Za-z0-9_-]*")
# The only keys that are copied or served, each with the DAG whose logs a reader must be allowed to see.
_DAG_BY_PAGE = {
    r"index\.html": "audit",
    r"reports/monitoring\.html": "monitor",
    r"reports/version-[A-Za-z0-9-]+\.html": "fit",
    r"audits/[A-Za-z0-9-]+/(report|local_law_144)\.html": "audit",
    r"alternatives/[A-Za-z0-9-]+/report\.html": "audit",
}

# Airflow shows this logger's INFO lines in the task's log.
log = logging.getLogger("airflow.task.fairops")


def find_dag_of_page(key: str) -> str | None:
    """Return the last word of the id of the DAG that a page belongs to, or None if no such page may be served."""
    return next((verb for pattern, verb in _DAG_BY_PAGE.items() if re.fullmatch(pattern, key)), None)


def open_copies(project: str) -> "Files":
    """Return the place for a project's copies. By default it is among the logs, which the API server often shares."""
    from fairops.buckets import is_bucket
    from fairops.store.bucket import Bucket
    from fairops.store.files import Folder

    location = conf.get("fairops", "pages", fallback="") or f"{conf.get('logging', 'base_log_folder')}/fairops-pages"
    if is_bucket(location):
        return Bucket(f"{location.rstrip('/')}/{project}")
    return Folder(Path(location).expanduser() / project)


def build_page_url(project: str, key: str) -> str:
    """Return the address at which a browser opens a page. Without [api] base_url, it starts at the server's root."""
    return f"{(conf.get('api', 'base_url', fallback='') or '').rstrip('/')}/{URL_PREFIX}/{project}/{key}"


def publish_pages(context: "Context", project: str, key: str | None = None) -> str | None:
    """Rewrite the index, copy it with the pages that it links to and the page `key`, and return that page's address.

    Return None if that page may not be served, or if the copying failed, which fails no task.
    """
    from fairops.jobs.index import INDEX, MONITORING_PAGE, write_index
    from fairops.report.parts import GENERATOR

    copied = []
    try:
        pages = [*write_index(context).pages, *([key] if key else []), INDEX]
        with closing(open_copies(project)) as copies:
            for each in dict.fromkeys(filter(find_dag_of_page, pages)):
                # The others are never changed, once written.
                if each in (INDEX, MONITORING_PAGE) or copies.read(each) is None:
                    page = context.store.files.read(each) or b""
                    if GENERATOR.encode() not in page:  # pages of format 1 withheld nothing
                        continue
                    copies.write(each, page)
                copied.append(each)
    except (OSError, FairopsError) as error:
        log.warning("The pages were not copied for Airflow to serve. Check [fairops] pages. %s", error)
    return build_page_url(project, key) if key and key in copied else None
