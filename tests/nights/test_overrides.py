"""People's decisions in place of the rule's: the feed follows them, whatever happens to the night afterwards."""

import datetime as dt
import json

import polars as pl
import pytest
import xlsxwriter

import fairops
from tests.estimated.test_rules import draw_nights, set_up_nights
from tests.support import day, decisions, people


@pytest.fixture
def night(live):
    """A published night, with an id that the rule accepted, one that it declined and one that it held."""
    frame = live.night(0)
    live.frame = frame.with_columns(score=pl.when(pl.col("id") != frame["id"][0]).then("score"))
    publish(live, live.frame)
    live.batch = live.apply(0)
    live.rule = decisions(live.batch)
    ranked = live.frame.drop_nulls("score").sort("score")["id"].cast(str)
    live.no, live.yes, live.held = ranked[0], ranked[-1], str(frame["id"][0])
    assert [live.rule[key] for key in (live.no, live.yes, live.held)] == [False, True, None]
    return live


def publish(site, frame):
    site.write(f"scores/{day(0)}.parquet", frame)


def override(site, key, flag, reason="appeal", *more):
    return site.ok("override", key, "--date", day(0), flag, "--reason", reason, "--by", "reviewer", *more)


def revise(site):
    return site.ok("apply", "--date", day(0), "--revise", "--reason", "rescored")


def open_texts(site):
    """All that is outside restricted/ and the feed."""
    paths = (path for path in site.store.rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in paths if not {"restricted", "feed"} & set(path.parts))


def test_the_feed_follows_the_person_and_the_record_keeps_the_rule(night):
    record = pl.read_parquet(night.batch["record"])
    assert override(night, night.no, "--accept", "sent a payslip")["changed"] == 1
    override(night, night.yes, "--decline")
    override(night, night.held, "--accept")
    expected = night.rule | {night.no: True, night.yes: False, night.held: True}
    assert decisions(night.batch) == expected
    again = night.apply(0)
    assert (again["status"], again["overridden"], decisions(again)) == ("unchanged", 3, expected)
    assert pl.read_parquet(again["record"]).equals(record)
    told = night.ok("explain", night.no)
    assert (told["decision"], told["override"]["rule_decision"]) == (True, False)
    assert (told["override"]["by"], told["override"]["reason"]) == ("reviewer", "sent a payslip")
    held = night.ok("explain", night.held)
    assert (held["decision"], held["held"], held["override"]["rule_held"]) == (True, None, "unusable_score")
    assert "by a person, reviewer" in night.run("explain", night.held).out
    assert night.ok("status")["last_night"]["overridden"] == 3
    assert night.ok("verify")["ok"]
    assert night.no.encode() not in open_texts(night) and b"payslip" not in open_texts(night)


def test_repeating_contradicting_and_undoing(night):
    override(night, night.no, "--accept")
    before = night.published()
    assert override(night, night.no, "--accept")["overrides"][0]["status"] == "unchanged"
    assert override(night, night.yes, "--undo")["overrides"][0]["status"] == "unchanged"
    assert override(night, night.yes, "--decline", "x", "--dry-run")["changed"] == 1
    assert night.published() == before
    assert override(night, night.no, "--decline", "forged")["overrides"][0]["status"] == "replaced"
    override(night, night.held, "--decline")
    assert override(night, night.held, "--undo", "wrong id")["overrides"][0]["status"] == "undone"
    assert decisions(night.batch) == night.rule
    told = night.ok("explain", night.held)
    assert (told["override"], [each["decision"] for each in told["overrides"]]) == (None, [False, None])
    assert night.ok("verify")["ok"]


def test_a_revision_that_flips_drops_and_restores_the_row(night):
    override(night, night.yes, "--decline")
    override(night, night.no, "--decline", "appeal refused")
    best = pl.when(pl.col("id") == int(night.no)).then(0.9999).otherwise("score")
    publish(night, night.frame.with_columns(score=best).filter(pl.col("id") != int(night.yes)))
    flipped, dropped = revise(night)["notes"]
    assert night.no in flipped and night.yes in dropped
    assert decisions(night.batch) == {key: each for key, each in night.rule.items() if key != night.yes}
    told = night.ok("explain", night.no)["override"]
    assert (told["rule_decision_then"], told["rule_decision"]) == (False, True)
    assert night.ok("explain", night.yes)["notice"]["decision"] is None
    night.refused("override", night.yes, "--date", day(0), "--accept", "--reason", "x", code="unknown_id")
    publish(night, night.frame)
    assert revise(night)["notes"] == []
    assert decisions(night.batch) == night.rule | {night.yes: False}
    assert night.ok("verify")["ok"]


def test_a_held_row_that_is_released_later_stays_the_persons(night):
    override(night, night.held, "--decline")
    publish(night, night.frame.with_columns(pl.col("score").fill_null(0.9999)))
    assert night.apply(0)["status"] == "extended"
    assert decisions(night.batch)[night.held] is False


def test_withdraw_purge_and_erase(night):
    override(night, night.no, "--accept", "secret-one")
    override(night, night.yes, "--decline", "secret-two")
    night.ok("withdraw", "--date", day(0), "--reason", "mistake")
    night.refused("override", night.held, "--date", day(0), "--accept", "--reason", "x", code="withdrawn")
    revise(night)
    folder = night.store / "restricted/overrides"
    [first, *_] = sorted(folder.rglob("*.parquet"))
    (first.parent / "left-by-a-killed-job.parquet").write_bytes(first.read_bytes())
    night.ok("erase", night.no, "--reason", "asked")
    kept = pl.read_parquet(list(folder.rglob("*.parquet")), hive_partitioning=False)
    assert set(kept["reason"]) == {"secret-two"}
    assert decisions(night.batch) == {k: v for k, v in night.rule.items() if k != night.no} | {night.yes: False}
    assert night.ok("verify")["ok"]
    night.ok("purge", "--before", day(1))
    assert not list(folder.rglob("*.parquet")) and night.ok("verify")["ok"]
    night.refused("override", night.yes, "--date", day(0), "--accept", "--reason", "x", code="purged")


def test_verify_finds_a_feed_without_the_override_and_an_edited_override(night):
    feed = night.store / f"feed/date={day(0)}/decisions.parquet"
    without = feed.read_bytes()
    override(night, night.no, "--accept")
    feed.write_bytes(without)
    assert "behind the log" in night.refused("verify")["message"]
    night.apply(0)
    assert decisions(night.batch)[night.no] is True
    [path] = (night.store / "restricted/overrides").rglob("*.parquet")
    pl.read_parquet(path).with_columns(by=pl.lit("someone else")).write_parquet(path)
    assert "does not match its digest" in night.refused("verify")["message"]


@pytest.mark.parametrize(
    "flags",
    [
        ["1", "--date", day(0), "--reason", "x"],
        ["1", "--date", day(0), "--accept", "--decline", "--reason", "x"],
        ["1", "--date", day(0), "--accept", "--reason", " "],
        ["1", "--accept", "--reason", "x"],
        ["--date", day(0), "--accept", "--reason", "x"],
    ],
)
def test_flags_that_leave_doubt(site, flags):
    site.refused("override", *flags, code="bad_arguments")


def test_files_as_they_are_saved(night):
    night.night(1)
    other = min(decisions(night.apply(1)))
    text = (
        "Appeals of März\r\n\r\nID;Date;Decision;Reason;By\r\n"
        f'{night.no}.0;03.03.2025;Approved ;"Gehalt; geprüft";Team A\r\n;;;;\r\n'
        f"{night.no};03.03.2025;accept;twice;\r\n{other};04.03.2025;DECLINE;;\r\n"
    )
    path = night.write("appeals.csv", text.encode("cp1252"))
    assert "--encoding" in night.refused("override", "--file", path)["remedy"]
    assert "--date-format" in night.refused("override", "--file", path, "--encoding", "cp1252")["remedy"]
    flags = ["--file", path, "--encoding", "cp1252", "--date-format", "%d.%m.%Y"]
    assert f"(id {other}) has no reason" in night.refused("override", *flags, code="bad_override")["message"]
    entries = len(list((night.store / "log").glob("0*")))
    assert len(night.ok("override", *flags, "--reason", "review")["overrides"]) == 2
    assert len(list((night.store / "log").glob("0*"))) == entries + 1
    told = night.ok("explain", night.no)["override"]
    assert (told["decision"], told["reason"], told["by"]) == (True, "Gehalt; geprüft", "Team A")

    with xlsxwriter.Workbook(night.folder / "held.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "date", "decision"])
        sheet.write_row(1, 0, [int(night.held), dt.datetime.combine(day(0), dt.time()), False])
    night.ok("override", "--file", night.folder / "held.xlsx", "--reason", "no score")
    assert decisions(night.batch)[night.held] is False

    override(night, night.no, "--undo")
    night.refused("override", *flags, "--reason", "review", code="stale_override")


def test_one_bad_line_refuses_the_file(night):
    lines = {
        f"7,{day(0)},accept": "unknown_id",
        f"{night.yes},{day(5)},accept": "not_published",
        f"{night.no},{day(0)},decline": "conflicting_rows",
        f"{night.yes},{day(0)},maybe": "bad_override",
        f"{night.yes},{day(0)},": "bad_override",
        f"{night.yes},,accept": "bad_override",
        f",{day(0)},accept": "bad_override",
    }
    for line, code in lines.items():
        path = night.write("appeals.csv", f"id,date,decision\n{night.no},{day(0)},accept\n{line}\n")
        assert "line 3" in night.refused("override", "--file", path, "--reason", "x", code=code)["message"]
    assert not (night.store / "restricted/overrides").exists()


def test_reason_codes_and_the_notice(night):
    codes = {"why_1": pl.lit("R01"), "why_2": pl.when(pl.col("id") == int(night.no)).then(pl.lit("Short\nhistory"))}
    late = people(5, on=day(0), first_id=1).with_columns(score=0.0)
    night.configure(scores={"reasons": list(codes)}, apply={"reason_texts": {"r01": "Too many inquiries"}})
    night.refused("apply", "--date", day(0), code="missing_column")
    publish(night, pl.concat([night.frame, late]).with_columns(**codes))
    assert night.apply(0)["changes"]["added"] == 5
    assert night.ok("explain", 1)["notice"]["reasons"] == ["Too many inquiries"]
    assert night.ok("explain", night.no)["reasons"] == []  # its row stays as it was published
    revise(night)
    told = night.ok("explain", night.no)
    assert told["reasons"] == ["R01", "Short history"]
    text = night.run("explain", night.no, "--notice").out
    assert "declined" in text and "- Too many inquiries\n- Short history" in text and "No lottery" in text
    assert told["group"]["group"] not in text and str(told["score"])[:4] not in text
    assert night.ok("explain", night.yes)["notice"]["reasons"] == []

    override(night, night.yes, "--decline", "same address as 4711")
    printed = night.run("explain", night.yes, "--notice")
    assert "by a person" in printed.out and "4711" not in printed.out and "--notice TEXT" in printed.err
    override(night, night.yes, "--decline", "same address as 4711", "--notice", "Identity not verified")
    assert night.ok("explain", night.yes)["notice"]["reasons"] == ["Identity not verified"]
    drawn = pl.read_parquet(night.apply(0)["record"]).drop_nulls("coin")["id"][0]
    assert night.ok("explain", drawn)["notice"]["decided_by"] == "lottery"
    assert night.ok("verify")["ok"]


def override_many(site, rows):
    """Override the rows of a frame with id and decision."""
    path = site.write("list.csv", rows.select("id", "decision"))
    return fairops.Project(site.config).override(file=path, date=day(0), reason="review")


def test_an_audit_shows_what_discretion_did(live):
    frame = live.night(0, 3000)
    record = pl.read_parquet(live.apply(0)["record"]).join(frame.select(pl.col("id").cast(str), "label"), on="id")
    before = live.ok("audit")
    assert "overrides" not in before
    changed = pl.concat(
        [
            record.filter(~pl.col("decision"), group="Alder").head(200),
            record.filter("decision", group="Cedar").head(90),
            record.filter("decision", group="Birch").head(3),
        ]
    ).with_columns(~pl.col("decision"))
    override_many(live, changed)
    audit = live.ok("audit")
    assert (audit["tables"], audit["promises"]) == (before["tables"], before["promises"])
    issued = record.update(changed, on="id")
    rows = {row["group"]["group"]: row for row in audit["overrides"][0]["rows"]}
    for name, row in rows.items():
        for when, decided in (("before", record), ("after", issued)):
            own = decided.filter(group=name)
            assert row[when]["selection_rate"] == pytest.approx(own["decision"].mean())
            assert row[when]["tpr"] == pytest.approx(own.filter(label=1)["decision"].mean())
    assert [(row["people"]["to_accepted"], row["people"]["to_declined"]) for row in rows.values()] == [
        (200, 0),
        (0, 3),
        (0, 90),
    ]
    assert any("Overrides lowered the impact ratio of Cedar" in each["text"] for each in audit["findings"])
    assert audit["answer"]["text"].startswith("Overrides by people set a group back. In the rule's own decisions")
    assert "Accepted, then declined" in (live.folder / audit["report"]).read_text(encoding="utf-8")
    assert "impact_ratio_after" in (live.folder / audit["folder"] / "tables" / "overrides.csv").read_text()
    public = json.loads((live.folder / audit["folder"] / "tables.json").read_text())["overrides"][0]["rows"]
    assert (public[1]["people"]["to_declined"], public[1]["after"]) == (None, None)
    assert public[2]["after"]["selection_rate"] == rows["Cedar"]["after"]["selection_rate"]


def test_few_overrides_cannot_be_had_by_subtraction(site):
    def with_sex(frame):
        return frame.with_columns(sex=pl.when(pl.col("id") % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M")))

    site.configure(scores={"groups": ["group", "sex"]})
    site.write("scores/history.parquet", with_sex(people(3000)))
    site.ok("promote", site.ok("fit")["version"])
    publish(site, with_sex(site.night(0, 3000)))
    declined = pl.read_parquet(site.apply(0)["record"]).filter(~pl.col("decision"))
    cells = declined.partition_by("group", "sex", as_dict=True)
    chosen = [rows.head(2 if cell == ("Cedar", "F") else 30) for cell, rows in cells.items()]
    override_many(site, pl.concat(chosen).with_columns(decision=True))
    tables = json.loads((site.folder / site.ok("audit")["folder"] / "tables.json").read_text())["overrides"]
    hidden = {tuple(row["group"].values()) for row in tables[-1]["rows"] if row["people"]["to_accepted"] is None}
    # No row or column of the table may have just one hidden cell.
    assert ("Cedar", "F") in hidden and len(hidden) == 4
    assert len({race for race, _ in hidden}) == len({sex for _, sex in hidden}) == 2
    assert all((row["after"] is None) == (tuple(row["group"].values()) in hidden) for row in tables[-1]["rows"])


def test_outcomes_that_only_a_person_made_possible(live):
    """With accepted-only outcomes, a refit and monitoring must not take a reviewer's picks for the rule's draws."""
    frame = live.night(0, 4000).with_columns(pl.col("id").cast(str))
    record = pl.read_parquet(live.apply(0)["record"], columns=["id", "decision"]).join(frame, on="id")
    live.configure(outcomes={"observed_for": "accepted"})

    def observe(issued):
        seen = issued.with_columns(pl.col("id").cast(int), label=pl.when("decision").then("label"))
        publish(live, seen.drop("decision"))
        checks = live.run("monitor", "--date", day(0), "--json").json["nights"][0]["checks"]
        fitted = live.ok("fit", "--from", day(0), "--criterion", "equal_opportunity")
        coverage = [check["details"]["observed"] for check in checks if check["kind"] == "label_coverage"]
        return fitted["groups"], coverage, [check for check in checks if check["kind"] == "selection_rate"]

    plain = observe(record)
    picked = record.filter(~pl.col("decision"), label=1).head(300).with_columns(decision=True)
    override_many(live, picked)
    assert observe(record.update(picked, on="id")) == plain

    vetoed = record.filter("decision", group="Birch").head(250).with_columns(decision=False)
    override_many(live, vetoed)
    groups, coverage, selection = observe(record.update(pl.concat([picked, vetoed]), on="id"))
    assert (coverage, selection) == ([1, 1, 1], plain[2])
    # A lender's table may say "not repaid" of a loan that was never made.
    assert observe(record.update(vetoed.with_columns(decision=True, label=0), on="id"))[0] == groups != plain[0]


def test_groups_that_are_estimated(site):
    set_up_nights(site, draw_nights(-1, 0, 4000)).configure(fit={"group_blind": True, "criterion": "max_profit"})
    site.ok("promote", site.ok("fit")["version"])
    site.write("scores/night.parquet", draw_nights(0, 1, 4000))
    record = pl.read_parquet(site.apply(0)["record"])
    row = record.row(0, named=True)
    assert (
        fairops.Project(site.config).predictor().decide_one(id=row["id"], score=row["score"]).decision
        == row["decision"]
    )
    override_many(site, record.head(50).with_columns(decision=True))
    audit = site.ok("audit")
    said = [each["level"] for each in audit["findings"] if "People" in each["text"]]
    assert (audit["overrides"], said) == ([], ["unmeasured"])
    site.run("monitor", "--date", day(0))
    rates = [each for each in site.ok("metrics")["rows"] if each["metric"] == "selection_rate"]
    assert rates and all(0 <= each["low"] < each["value"] < each["high"] <= 1 for each in rates)
