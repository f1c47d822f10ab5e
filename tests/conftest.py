import pytest

from tests.sources.support import FRAME, result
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


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The version and the decisions that FRAME gives as one Parquet file."""
    site = Site(tmp_path_factory.mktemp("clean"))
    site.write("scores/a.parquet", FRAME)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIROPS_SALT", SALT)
        return result(site)
