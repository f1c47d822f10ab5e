"""The pages on a version, a comparison and monitoring."""

import shutil

import polars as pl
import pytest

from tests.audit.support import Html
from tests.support import day, people


def test_a_version_is_shown_from_the_store_alone(live):
    second = live.ok("fit", "--criterion", "equal_opportunity")
    change = live.ok("diff", 1, 2)
    shutil.rmtree(live.folder / "scores")
    text = Html(live.ok("report", 2)).text
    assert f"It makes {second['expected_loss']:.4f} mistakes per person" in text
    assert f"it accepts {change['gain']:,.0f} people who would have been declined" in text
    assert f"{second['groups'][0]['steps'][0]['threshold']:.6g} or more" in text
    assert "It is in force" in Html(live.ok("report", 1)).text
    assert live.refused("report", 3)["code"] == "no_such_version"


def test_compare_gives_the_same_figures_with_a_report(site):
    site.write("scores/a.parquet", people(1000))
    plain, reported = site.ok("compare", "--tolerance", 0.01), site.ok("compare", "--tolerance", 0.01, "--report")
    assert reported == plain | {"report": reported["report"]}
    text = Html(reported).text
    assert {f"{rule['expected_loss']:.4g}" in text for rule in plain["criteria"]} == {True}


def test_a_comparison_names_the_criteria_that_have_no_rule(site):
    site.write("scores/a.parquet", people(600).with_columns(label=pl.col("label") * (pl.col("group") != "Cedar")))
    assert "Equal opportunity has no rule" in Html(site.ok("compare", "--report")).text


def test_monitoring_shows_incidents_and_curves(live):
    for offset in range(3):
        live.night(offset, 1500, shift={"Birch": -1.5} if offset == 2 else None)
    live.ok("apply", "--from", day(0), "--to", day(2))
    incident = live.ok("monitor", "--from", day(0), "--to", day(2), status=3)["incidents"][0]
    text = Html(live.ok("report")).text
    assert f"for Birch, since {day(2)}" in text and incident["summary"].partition(". ")[0] in text
    assert f"Birch, up to {day(2)}: alert" in text and "Gap in TPR" in text


def test_pages_say_what_outcomes_of_the_accepted_cannot_show(site):
    seen = people(3000).with_columns(label=pl.when(pl.col("score") > 0.2).then("label"))
    site.configure(outcomes={"observed_for": "accepted"}).write("scores/history.parquet", seen)
    site.ok("fit")
    site.ok("promote", 1, "--allow-trivial")
    site.night(0)
    site.apply(0)
    site.ok("monitor", "--date", day(0))
    assert "for all people they cannot be measured" in Html(site.ok("report", 1)).text
    text = Html(site.ok("report")).text
    assert "ROC curves cannot be measured" in text and "No gap could be measured" in text


@pytest.mark.parametrize(
    "changes",
    [
        {"scores": {"score": None, "prediction": "approved"}},
        {"scores": {"score": "risk", "higher_is_better": False}, "groups": {"pool_under": 700}},
        {"fit": {"group_blind": True, "tolerance": 0.2}},
        {
            "fit": {"epsilon": 5.0, "score_bins": [0.2, 0.4, 0.6, 0.8]},
            "groups": {"declared": {"group": ["Alder", "Birch", "Cedar"]}},
        },
    ],
)
def test_every_kind_of_version_has_its_pages(site, changes):
    if "epsilon" in changes.get("fit", {}):
        pytest.importorskip("opendp")
    for name, frame in (("history", people(2000)), (day(0), people(400, 1, day(0), 2000))):
        site.write(f"scores/{name}.parquet", frame.with_columns(approved=pl.col("score") > 0.5, risk=-pl.col("score")))
    version = site.configure(**changes).ok("fit", "--to", day(-1))
    assert f"It makes {version['expected_loss']:.4f}" in Html(site.ok("report", 1)).text
    site.ok("promote", 1, "--allow-trivial")
    batch = site.apply(0)
    assert site.run("monitor", "--date", day(0)).status == 0, "the night is like the history"
    assert "1 night checked," in Html(site.ok("report")).text
    promised = site.ok("audit")["promises"]["by_version"][0]["rows"]
    assert [row["group"] for row in promised] == [group["group"] for group in version["groups"]]
    assert sum(row["selected"] for row in promised) == batch["accepted"]
