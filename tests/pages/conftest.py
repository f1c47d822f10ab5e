"""Projects whose pages have bad news to tell, built once."""

from types import SimpleNamespace

import polars as pl
import pytest

from tests.audit.support import selections
from tests.support import SALT, Site, day, people

# Sex, race, hired, applicants.
HIRES = [
    ("Male", "White", 300, 600),
    ("Female", "White", 240, 500),
    ("Male", "Black", 40, 200),
    ("Female", "Black", 30, 200),
    ("Male", "Asian", 14, 40),
    ("Female", "Asian", 19, 40),
]


@pytest.fixture(scope="session")
def hiring(tmp_path_factory):
    """A failing audit of decisions in words."""
    site = selections(Site(tmp_path_factory.mktemp("hiring")), HIRES, groups=("sex", "race"))
    frame = pl.read_parquet(site.folder / "scores" / "a.parquet")
    site.write(
        "scores/a.parquet", frame.with_columns(status=pl.col("hired").replace_strict({True: "Hired", False: "No"}))
    )
    site.configure(scores={"decision": "status", "accepted": "Hired"})
    return SimpleNamespace(site=site, audit=site.ok("audit"))


@pytest.fixture(scope="session")
def lender(tmp_path_factory):
    """A capped version that awaits approval, two open incidents, and a later night that nobody has checked."""
    site = Site(tmp_path_factory.mktemp("lender")).configure(
        fit={"false_positive_cost": 300, "false_negative_cost": 120},
        outcomes={"matures_after_days": 2},
        report={"cost_unit": "USD"},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIROPS_SALT", SALT)
        site.write("scores/history.parquet", people(6000).with_columns(pl.col("score").round(2)))
        site.ok("fit")
        site.ok("promote", 1, "--by", "Ada Approver")
        capped = site.ok("fit", "--criterion", "equal_opportunity", "--max-selection-rate", 0.2)
        comparison = site.ok("compare", "--report", "--max-selection-rate", 0.2, "--to", day(-1))
        for offset in range(4):
            night = site.night(offset, 1500, shift={"Cedar": -1.5} if offset >= 2 else None)
            if offset >= 2:
                is_unscored = (pl.col("group") == "Birch") & (pl.col("id") % 8 == 0)
                site.write(f"scores/{day(offset)}.parquet", night.with_columns(pl.when(~is_unscored).then("score")))
        site.ok("apply", "--from", day(0), "--to", day(3))
        incidents = site.ok("monitor", "--from", day(0), "--to", day(2), status=3)["incidents"]
        audit, version, monitoring = site.ok("audit"), site.ok("report", 2), site.ok("report")
    return SimpleNamespace(
        site=site,
        capped=capped,
        comparison=comparison,
        incidents=incidents,
        audit=audit,
        version=version,
        monitoring=monitoring,
    )
