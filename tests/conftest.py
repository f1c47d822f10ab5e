import gc
import json
import os
import shutil
from functools import cache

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


@pytest.fixture(scope="session")
def copy_live_project(tmp_path_factory):
    """A function that does for a new site what `go_live` does, by copying one that was fitted once for each size."""

    @cache
    def fit_once(rows):
        original = Site(tmp_path_factory.mktemp("live"))
        return original, json.dumps(original.go_live(rows))

    def copy(site, rows):
        original, version = fit_once(rows)
        assert site.settings == original.settings
        shutil.copytree(original.folder, site.folder, dirs_exist_ok=True)
        site.version = json.loads(version.replace(str(original.folder), str(site.folder)))
        return site

    return copy


@pytest.fixture
def live(site, copy_live_project):
    """A project with version 1 in force."""
    return copy_live_project(site, 3000)


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The version and the decisions that FRAME gives as one Parquet file."""
    site = Site(tmp_path_factory.mktemp("clean"))
    site.write("scores/a.parquet", FRAME)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIROPS_SALT", SALT)
        return result(site)
