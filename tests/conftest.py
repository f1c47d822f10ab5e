import gc
import os

import pytest

from tests.sources.support import FRAME, result
from tests.support import SALT, Site

# With `--dist loadgroup`, each of these goes to one worker, which starts its servers once. The longest comes first, so
# that no worker ends up alone with it. Any other file is a group of its own, and fills the time that is left.
_LONG_GROUPS = ("tests/engines/", "tests/airflow/", "tests/test_demo.py", "tests/test_packaging.py")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(config, items):
    if not getattr(config.option, "loadgroup", False):
        return

    def rank(item):
        return next((at for at, start in enumerate(_LONG_GROUPS) if item.nodeid.startswith(start)), len(_LONG_GROUPS))

    items.sort(key=rank)
    for item in items:
        names = (*_LONG_GROUPS, item.nodeid.partition("::")[0])
        item.add_marker(pytest.mark.xdist_group(names[rank(item)]))


def pytest_collection_finish():
    # Every library is loaded by now, and each full collection would walk through all of them.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could tell the difference. Commands that run as processes, as in test_crashes.py, still sync."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def known_salt(monkeypatch):
    monkeypatch.setenv("FAIROPS_SALT", SALT)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


@pytest.fixture
def live(site):
    """A project with version 1 in force."""
    site.version = site.go_live()
    return site


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The version and the decisions that FRAME gives as one Parquet file."""
    site = Site(tmp_path_factory.mktemp("clean"))
    site.write("scores/a.parquet", FRAME)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIROPS_SALT", SALT)
        return result(site)
