import pytest

from tests.support import SALT, Site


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
