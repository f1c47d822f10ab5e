"""A search's folder, page and log entry."""

import json
from hashlib import sha256
from itertools import combinations
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

from tests.alternatives.support import applicants, by_name, decide, search
from tests.audit.support import HOSTILE, Html, sheet
from tests.support import day

FRAME = applicants(20_000, shares=(0.5, 0.3, 0.2))


def read_public(result):
    return json.loads((Path(result["folder"]) / "alternatives.json").read_text())


def read_counts(result):
    return pl.read_csv(Path(result["folder"]) / "counts/rules.csv", infer_schema_length=None)


def test_the_figures_can_be_recomputed_from_the_counts(site):
    result = search(site, FRAME, "twin", "fair")
    public, counts = read_public(result), read_counts(result).filter(rule="candidate")
    assert public["frontier"] and public["recommended"]["loss"] == result["recommended"]["loss"]
    for rule in (*public["candidates"], *public["frontier"]):
        own = counts.filter(score=rule["score"], threshold=rule["threshold"])
        everyone = own.filter(pl.col("group.group").is_null())
        errors = everyone.filter((pl.col("label") == "favorable") != (pl.col("decision") == "accepted"))
        assert errors["people"].sum() / everyone["people"].sum() == pytest.approx(rule["loss"])
        rate = pl.col("people").filter(decision="accepted").sum() / pl.col("people").sum()
        rates = own.drop_nulls("group.group").group_by("group.group").agg(rate)["people"]
        assert rule["lowest_impact_ratio"] in (None, pytest.approx(rates.min() / rates.max()))


def test_the_queries_run_again(site):
    script = (Path(search(site, FRAME, "fair")["folder"]) / "queries.sql").read_text()
    connection = duckdb.connect()
    connection.sql(f"CREATE VIEW scores_source AS FROM '{site.folder / 'scores/a.parquet'}'")
    assert sum(people for _, people, _ in connection.execute(script).fetchall()) == len(FRAME)


def test_the_log_has_all_that_was_tried_and_verify_checks_the_folder(site):
    result = search(site, FRAME, "twin", "fair", flags=("--threshold", 0, "--by", "ada"))
    entry = json.loads((site.store / "log/00000001.json").read_text())
    assert (entry["kind"], entry["by"], entry["chosen"], entry["verdict"]) == ("search", "ada", "fair", "recommended")
    assert entry["tried"] == result["tried"] and all(len(each["thresholds"]) > 19 for each in entry["tried"])
    folder = Path(result["folder"])
    digests = json.loads((folder / "manifest.json").read_text())["files"]
    assert digests == {name: sha256((folder / name).read_bytes()).hexdigest() for name in digests}
    assert site.ok("verify")["files"] == len(digests) + 1
    (folder / "tables/candidates.csv").write_text("edited")
    assert "candidates.csv does not match its digest" in site.run("verify").err


@pytest.mark.parametrize("command", [("purge", "--before", day(0)), ("erase", 7, "--reason", "asked")])
def test_purge_and_erase_delete_the_full_edition(site, command):
    result = search(site, FRAME, "fair")
    full = Path(result["restricted_folder"])
    site.ok("purge", "--before", day(-500))
    assert (full / "report.html").exists()
    site.ok(*command)
    assert not list(full.rglob("*.*")) and Path(result["report"]).exists()
    assert site.ok("verify")["ok"]


@pytest.mark.parametrize("seed", range(3))
def test_no_two_published_rules_differ_on_very_few_people(site, seed):
    frame = applicants(1500, seed, shares=(0.6, 0.3, 0.08, 0.02))
    # `nudged` decides as the rule in use does, but for two people of one group.
    swapped = frame.filter(group="Birch").sort("score")["id"].gather([0, -1]).implode()
    frame = frame.with_columns(
        nudged=pl.when(pl.col("id").is_in(swapped)).then(-pl.col("score")).otherwise("score"),
        close=pl.col("fair") + np.random.default_rng(seed).normal(scale=0.02, size=len(frame)),
    )
    result = search(site, frame, "fair", "nudged", "close", "score")
    public, counts = read_public(result), read_counts(result)
    nudged = public["candidates"][1]
    assert (nudged["loss"], by_name(nudged)["Birch"]["selected"]) == (None, None)
    assert result["candidates"][1]["loss"] and any(each["loss"] for each in public["candidates"][::2])

    group, label = frame["group"].to_numpy(), frame["label"].to_numpy()
    published = []
    for (score, threshold), own in counts.partition_by("score", "threshold", as_dict=True).items():
        accepted = decide(frame, {"score": score, "threshold": threshold, "higher_is_better": True}, False)
        names = set(own["group.group"])
        known = {frozenset([name]) for name in names - {None}}
        if None in names:  # everyone, less the groups that are shown
            known |= {frozenset(group), frozenset(group) - names}
        published.append((accepted, known))
    assert len(published) > 3
    for (one, known), (other, also_known) in combinations(published, 2):
        for names in known & also_known:
            among = np.isin(group, list(names))
            changes = [(one.astype(int) - other)[among & (label == each)].sum() for each in (0, 1)]
            assert not any(changes) or (one != other)[among].sum() >= 10


def test_a_tiny_group_is_in_no_published_figure(site):
    tiny = pl.col("id") < 3
    frame = FRAME.with_columns(group=pl.when(tiny).then(pl.lit("Tiny")).otherwise("group"))
    result = search(site, frame, "fair")
    assert not by_name(result["baseline"])["Tiny"]["compared"]
    public = read_public(result)
    row = by_name(public["baseline"])["Tiny"]
    assert (row["count"], row["withheld"], row["selected"], public["subject"]["left_out"]) == (3, "decisions", None, 3)
    changed = search(site, frame.with_columns(label=pl.when(tiny).then(1 - pl.col("label")).otherwise("label")), "fair")
    assert changed["baseline"] != result["baseline"]
    assert [read_public(changed)[key] for key in ("baseline", "candidates")] == [
        public["baseline"],
        public["candidates"],
    ]


def test_what_protects_a_groups_outcomes_is_withheld_under_every_rule(site):
    frame = applicants(20_000, shares=(0.6, 0.25, 0.14, 0.01))
    few = (pl.col("group") == "Dogwood") & (pl.col("id") > 600)
    # Under `nudged` Birch is withheld anyway, and showing Cedar's outcomes there would give Dogwood's away.
    best = frame.filter(group="Birch").top_k(2, by="score")["id"].implode()
    moved = pl.col("group").is_in(["Alder", "Cedar"])
    frame = frame.with_columns(
        label=pl.when(few).then(0).otherwise("label"),
        nudged=pl.when(moved)
        .then(pl.col("score").shuffle(0).over("group"))
        .when(pl.col("id").is_in(best))
        .then(-9.0)
        .otherwise("score"),
    )
    assert 0 < frame.filter(group="Dogwood")["label"].sum() < 10
    counts = read_counts(search(site, frame, "nudged", "fair")).filter(pl.col("label") != "all")
    assert set(counts["group.group"]) == {None, "Alder", "Birch"}


def test_users_text_stays_text(site):
    frame = FRAME.with_columns(group=pl.Series(HOSTILE).gather(FRAME["id"] % len(HOSTILE)))
    result = search(site, frame.with_columns(pl.col("fair").alias(name) for name in HOSTILE), *HOSTILE)
    page = Html(result)
    assert not page.tags & {"script", "img"} and all(name in page.text for name in HOSTILE)
    assert "compliant" not in page.text.lower()
    assert {"'=1+1", "'@SUM(A1)"} <= {row["score"] for row in sheet(result, "tables/candidates.csv")}
    assert {"'=1+1", "'@SUM(A1)"} <= {row["group.group"] for row in sheet(result, "counts/rules.csv")}


def test_the_terminal_gives_the_verdict_and_the_report(site):
    site.write("scores/a.parquet", FRAME)
    outcome = site.run("alternatives", "--score", "fair", "--threshold", 0, "--show-sql")
    assert "alternative was found: accept fair" in outcome.out and "report.html" in outcome.out
    assert "GROUPING SETS" in outcome.err


def test_the_one_person_without_an_outcome_is_in_no_count(site):
    result = search(site, FRAME.with_columns(FRAME["label"].clone().scatter(0, None)), "fair")
    assert "unlabelled" not in set(read_counts(result)["label"])
    assert read_public(result)["subject"]["left_out"] == 1


def test_intervals_do_not_depend_on_the_scale_of_the_weights(site):
    frame = FRAME.with_columns(FRAME["group"].clone().scatter([0, 1], "Dogwood"), size=pl.col("id") % 3 + 1.0)
    site.configure(scores={"weight": "weight"})
    results = [search(site, frame.with_columns(weight=pl.col("size") * scale), "fair") for scale in (1, 1e-5)]
    usual, tiny = (read_public(result)["candidates"][0]["loss_difference_interval"] for result in results)
    assert tiny == pytest.approx(usual)
    assert usual == pytest.approx(results[0]["candidates"][0]["loss_difference_interval"], abs=2e-4)


def test_a_candidate_that_only_labelled_people_have_is_named(site):
    is_known = pl.col("id") % 30 > 0
    site.write("scores/a.parquet", FRAME.with_columns(*(pl.when(is_known).then(name) for name in ("label", "twin"))))
    refusal = site.refused("alternatives", "--score", "fair", "--score", "twin", "--threshold", 0)
    assert refusal["message"].startswith("--score 'twin' is missing mostly")
