"""A published night meets its source again."""

import duckdb
import polars as pl
import pytest

from tests.support import day, decisions, people

TONIGHT = f"scores/{day(0)}.parquet"
REVISE = ("--revise", "--reason", "upstream fault", "--by", "on call")


@pytest.fixture
def published(live):
    live.people = live.night(0)
    live.batch = live.apply(0)
    live.decided = decisions(live.batch)
    return live


def test_the_same_input_in_another_order_and_split_is_a_no_op(published):
    before = published.published()
    published.write(TONIGHT, published.people.reverse().head(100))
    published.write("scores/rest.parquet", published.people.head(200))
    assert published.apply(0) == published.batch | {"status": "unchanged"}
    assert published.published() == before


def test_late_rows_extend_the_night_under_its_own_version(published):
    published.ok("promote", published.ok("fit", "--tolerance", 0.2)["version"])
    published.write("scores/late.parquet", people(40, on=day(0), first_id=5000))
    batch = published.apply(0)
    assert (batch["status"], batch["revision"], batch["version"], batch["changes"]) == ("extended", 2, 1, {"added": 40})
    assert len(decisions(batch)) == 340
    assert published.decided.items() <= decisions(batch).items()
    assert published.apply(0)["status"] == "unchanged"


def test_a_new_score_with_the_same_decision_leaves_the_record_as_issued(published):
    best = published.people.sort("score")[-1]
    published.write(TONIGHT, published.people.with_columns(pl.col("score").replace(best["score"][0], 2.0)))
    published.write("scores/late.parquet", people(1, on=day(0), first_id=5000))
    assert published.apply(0)["status"] == "extended"
    assert published.ok("explain", best["id"][0])["score"] == best["score"][0]


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.with_columns(score=1 - pl.col("score")),
        lambda frame: frame.head(299),
        lambda frame: frame.with_columns(frame["score"].clone().scatter(0, None)),
    ],
    ids=["flipped", "withdrawn", "now held"],
)
def test_changing_an_issued_decision_needs_revise(published, change):
    published.write(TONIGHT, change(published.people))
    assert published.refused("apply", "--date", day(0))["code"] == "would_change_decisions"
    batch = published.apply(0, *REVISE)
    now = decisions(batch)
    changed = pl.read_parquet(batch["changed_ids"]).filter(pl.col("change").is_in(["flipped", "withdrawn"]))
    assert set(changed["id"]) == {key for key, was in published.decided.items() if now.get(key, "gone") != was}
    assert dict(pl.read_parquet(published.batch["record"]).select("id", "decision").rows()) == published.decided
    assert published.apply(0, *REVISE)["status"] == "unchanged"
    assert published.ok("verify")["ok"]
    assert published.ok("explain", changed["id"][0])["withdrawn"] == (changed["change"][0] == "withdrawn")


def test_a_night_decided_by_a_bad_version_is_repaired(published):
    published.ok("fit", "--to", day(-1), "--false-positive-cost", 3)
    published.refused("apply", "--date", day(0), "--version", 2, code="bad_arguments")
    published.refused("apply", "--date", day(0), "--revise", "--version", 2, code="bad_arguments")
    batch = published.apply(0, *REVISE, "--version", 2)
    assert (batch["version"], batch["revision"]) == (2, 2)
    assert published.apply(0)["status"] == "unchanged"
    flipped = pl.read_parquet(batch["changed_ids"])["id"][0]
    revisions = published.ok("explain", flipped)["revisions"]
    assert [(each["version"], each["decision"], each["by"]) for each in revisions] == [
        (1, True, None),
        (2, False, "on call"),
    ]


def test_one_glob_reads_the_current_revision_of_every_date(published):
    published.write("scores/late.parquet", people(40, on=day(0), first_id=5000))
    published.apply(0)
    published.configure(batches={"source": "inbox.csv"}).write("inbox.csv", "id,group,score\nA-1,Alder,0.9\n")
    published.apply(1)
    pattern, expected = f"{published.store}/feed/*/*.parquet", [(day(0), 2, 340), (day(1), 1, 1)]
    assert (
        duckdb.sql(f"SELECT date, revision, count(*) FROM '{pattern}' GROUP BY ALL ORDER BY 1").fetchall() == expected
    )
    assert pl.read_parquet(published.store / "feed").group_by("date", "revision").len().sort("date").rows() == expected


def test_a_reader_holding_the_feed_neither_blocks_a_night_nor_sees_it_change(published):
    with open(published.batch["decisions"], "rb") as held_open:  # noqa: PTH123
        published.write("scores/late.parquet", people(40, on=day(0), first_id=5000))
        assert published.apply(0)["rows"] == 340
        assert len(pl.read_parquet(held_open.read())) == 300


def test_a_shadow_run_compares_and_publishes_no_feed(published):
    published.ok("fit", "--to", day(-1), "--criterion", "max_profit")
    shadow = published.apply(0, "--shadow", 2)
    would = dict(pl.read_parquet(shadow["record"]).select("id", "decision").rows())
    assert shadow["decisions"] is None
    assert shadow["against_live"]["gain"] == sum(would[key] > was for key, was in published.decided.items()) > 0
    assert shadow["against_live"]["lose"] == sum(would[key] < was for key, was in published.decided.items()) > 0
    assert decisions(published.batch) == published.decided
    assert "would gain" in published.run("apply", "--date", day(0), "--shadow", 2).out
    assert {
        check["version"] for check in published.ok("monitor", "--date", day(0), "--shadow", 2)["nights"][0]["checks"]
    } == {2}
