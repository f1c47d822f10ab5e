"""Audits of the decisions that fairops published."""

import polars as pl
import pytest
from scipy.stats import mannwhitneyu

from tests.audit.support import Html, rows_of, said, sheet
from tests.support import day, decisions, people


def test_promised_against_realized_by_version_and_month(live):
    nights = {0: live.night(0, 1500), 30: live.night(30, 1500)}
    records = [live.apply(offset)["record"] for offset in nights]
    second = live.ok("fit", "--criterion", "equal_opportunity")
    live.ok("promote", 2, "--by", "tester", "--reason", "=cheaper <b>")
    nights[31] = live.night(31, 3000, shift={"Birch": -1.5})
    records.append(live.apply(31)["record"])
    result = live.ok("audit")

    labels = pl.concat(nights.values()).select(pl.col("id").cast(pl.String), "label")
    decided = pl.concat(map(pl.read_parquet, records)).join(labels, on="id")
    assert rows_of(result)["Cedar"]["selected"] == decided.filter(group="Cedar")["decision"].sum()
    for period, version in zip(result["promises"]["by_version"], (live.version, second), strict=True):
        own = decided.filter(version=version["version"])
        assert period["randomized_share"] == pytest.approx(own["coin"].is_not_null().mean())
        for row, promised in zip(period["rows"], version["groups"], strict=True):
            theirs = own.filter(**row["group"])
            assert row["tpr"] == pytest.approx(theirs.filter(label=1)["decision"].mean())
            assert row["expected_selection_rate"] == pytest.approx(theirs["probability"].mean())
            assert row["promised_tpr"] == promised["tpr"]
            assert row["tpr_departs"] == (version is second and row["group"] == {"group": "Birch"})
    months = [(each["version"], each["month"], each["count"]) for each in result["promises"]["by_month"]]
    assert months == [(1, "2025-03", 1500), (1, "2025-04", 1500), (2, "2025-04", 3000)]
    assert "Under version 2, the TPR of Birch" in said(result)
    assert [row["reason"] for row in sheet(result, "tables/promotions.csv")] == ["first version", "'=cheaper <b>"]
    assert "=cheaper <b>" in Html(result).text
    assert live.ok("audit", "--to", day(30))["subject"]["versions"] == [1]


def test_held_rows_count_towards_no_rate(live):
    frame = live.night(0, 300)
    changed = frame.with_columns(
        group=pl.when(pl.col("id") % 100 == 0).then(pl.lit("Dogwood")).when(pl.col("id") % 100 != 1).then("group")
    )
    live.write(f"scores/{day(0)}.parquet", changed)
    live.apply(0)
    result = live.ok("audit")
    dogwood = rows_of(result)["Dogwood"]
    assert (dogwood["count"], dogwood["held"], dogwood["selection_rate"], dogwood["impact_ratio"]) == (0, 3, None, None)
    assert result["tables"][0]["unknown"] == 3 and result["subject"]["held"] == {"missing_group": 3, "unknown_group": 3}


def test_shadow(live):
    live.night(0)
    live.ok("fit", "--criterion", "max_profit")
    assert "--shadow 2" in live.refused("audit", "--shadow", 2, status=75, code="not_published")["remedy"]
    batch = live.apply(0, "--shadow", 2)
    result = live.ok("audit", "--shadow", 2)
    assert result["subject"]["kind"] == "shadow"
    assert sum(row["selected"] for row in rows_of(result).values()) == batch["accepted"]


def test_purged_dates_are_named(live):
    for offset in (0, 1):
        live.night(offset)
        live.apply(offset)
    live.ok("purge", "--before", day(1))
    result = live.ok("audit")
    assert result["subject"]["rows"] == 300 and "purged" in said(result)
    assert live.refused("audit", "--to", day(0))["code"] == "purged"


def test_outcomes_are_seen_as_they_were_known(live):
    frame = live.night(0)
    decided = decisions(live.apply(0))
    outcomes = {"source": "outcomes.parquet", "known_on": "known", "matures_after_days": 5}
    assert "No outcomes were read" in said(live.configure(outcomes=outcomes).ok("audit"))
    first = frame.select("id", "label", known=pl.lit(day(5)))
    corrected = first.with_columns(label=1 - pl.col("label"), known=pl.lit(day(9)))
    live.write("outcomes.parquet", pl.concat([first, corrected]))
    before, after = (rows_of(live.ok("audit", "--as-of", day(offset)))["Alder"] for offset in (8, 9))
    accepted = [decided[str(key)] for key in frame.filter(group="Alder", label=1)["id"]]
    assert before["tpr"] == after["fpr"] == pytest.approx(sum(accepted) / len(accepted))


def test_a_group_blind_rule_is_audited_by_groups_collected_later(site):
    history = people(1000)
    site.write("scores/history.parquet", history)
    site.write("groups.parquet", history.select("id", "group"))
    site.configure(groups={"source": "groups.parquet"}, fit={"criterion": "max_profit", "group_blind": True}).ok("fit")
    site.ok("promote", 1)
    night = site.night(0)
    site.apply(0)
    assert site.ok("audit")["tables"][0]["unknown"] == 300
    site.write("groups.parquet", night.select("id", "group"))
    assert {name: row["count"] for name, row in rows_of(site.ok("audit")).items()} == dict(
        night["group"].value_counts().rows()
    )


def test_versions_of_different_scores_share_no_score_table(live):
    first = live.night(0)
    feeds = [live.apply(0)["decisions"]]
    for path in (live.folder / "scores").iterdir():
        pl.read_parquet(path).with_columns(points=pl.col("score") * 800).write_parquet(path)
    live.configure(scores={"score": "points"}).ok("fit")
    live.ok("promote", 2)
    later = live.night(1)
    live.write(f"scores/{day(1)}.parquet", later.with_columns(points=pl.col("score") * 800))
    feeds.append(live.apply(1)["decisions"])
    both, second = rows_of(live.ok("audit"))["Alder"], rows_of(live.ok("audit", "--from", day(1)))["Alder"]
    decided = pl.concat([first, later]).join(pl.read_parquet(feeds).cast({"id": pl.Int64}), on="id")
    assert both["tpr"] == pytest.approx(decided.filter(group="Alder", label=1)["decision"].mean())
    assert (both["auc"], both["scoring_rate"]) == (None, None)
    good, bad = (later.filter(group="Alder", label=label)["score"] for label in (1, 0))
    assert second["auc"] == pytest.approx(mannwhitneyu(good, bad).statistic / len(good) / len(bad))


def test_recorded_persons_count_once_after_the_setting_is_gone(live):
    live.write("tonight.parquet", people(3000, on=day(0), first_id=10**6).with_columns(who=pl.col("id") // 3))
    live.configure(scores={"source": "tonight.parquet", "person": "who"}).apply(0)
    results = []
    for person in ("who", None):
        live.configure(scores={"person": person})
        checks = live.run("monitor", "--date", day(0), "--json").json["nights"][0]["checks"]
        results.append((live.ok("audit")["subject"]["rows_per_person"], [check["people"] for check in checks]))
    assert results[0] == results[1]
    assert results[0][0] == pytest.approx(3, abs=0.01)
