"""What each page concludes, and the words that it uses."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fairops.alerts.compose import News, compose_message
from fairops.jobs.context import open_context
from fairops.jobs.index import keep_index_current
from fairops.jobs.promote import reject
from fairops.jobs.report import review
from fairops.report.markdown import write_alert_note, write_approval_form
from fairops.wording import format_band, format_cutoffs
from tests.audit.support import Html, rows_of, selections
from tests.pages.conftest import HIRES
from tests.support import Site, day, people


def read(path):
    """A page's words, with a space wherever a block ends."""
    body = Path(path).read_text(encoding="utf-8").partition("<body>")[2]
    body = re.sub(r"</?(span|code|bdi)[^>]*>", "", body)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def copy_of(site, tmp_path):
    """For a test that changes a project which others share."""
    return Site(Path(shutil.copytree(site.folder, tmp_path / "copy")), configured=True)


def test_a_failing_audit_says_who_fails_first_and_what_it_cannot_measure_last(hiring):
    text = read(hiring.audit["report"])
    answer = text.partition("Impact ratios")[0]
    headline = "1 group by race and 3 combinations of sex and race are under four fifths."
    assert hiring.audit["answer"] == {"level": "attention", "text": headline}
    assert "Worst: Female / Black is accepted at 15.0% against 50.0% for Male / White" in answer
    assert "four fifths: Black (0.356). Among combinations: Female / Black (0.300), Male / Black (0.400)." in answer
    assert answer.index("Take this to") < answer.index("Among combinations")
    assert "sampling noise could explain it: Male / Asian (0.700)." in answer
    assert re.search(r"Borderline.*Female / Asian \(0.950\)", answer) and "status = Hired" in answer
    assert "not measurable" not in text
    assert text.rpartition("What cannot be measured")[2].startswith(" There are no outcomes")


@pytest.mark.parametrize(
    ("counts", "level", "answer"),
    [
        ([("A", 2500, 5000), ("B", 2400, 5000)], "info", "No group is under four fifths."),
        ([("A", 50, 100), ("B", 42, 100)], "info", "No group is under four fifths, though 1 is borderline."),
        ([("A", 50, 100)], "unmeasured", "The four-fifths rule cannot be tested."),
    ],
)
def test_an_audit_that_does_not_fail_says_how_well_it_passes(site, counts, level, answer):
    assert selections(site, counts).ok("audit")["answer"] == {"level": level, "text": answer}


def test_the_findings_and_the_page_count_the_same_groups_as_under_on_good_evidence(site):
    counts = [("A", 2500, 5000), ("B", 1990, 5000), ("C", 1000, 5000), ("D", 14, 40)]
    result = selections(site, counts).ok("audit")
    assert result["findings"][0]["text"].endswith("(1 significantly). For 1 more, only the lower rate is significant.")
    assert "Under four fifths: C (0.400), B (0.796)." in read(result["report"])


def test_comparisons_of_like_with_like_are_summed_up_without_statistics(site):
    frame = people(4000).with_columns(office=pl.col("id") % 3, tenure=pl.col("id") % 7, hired=pl.col("score") > 0.5)
    site.write("scores/a.parquet", frame.with_columns(pay=pl.col("id") % 11 - 3 * (pl.col("group") == "Birch")))
    site.configure(scores={"score": None, "decision": "hired", "date": None}, outcomes=None)
    result = site.ok("audit", "--by", "office", "--control", "tenure", "--amount", "pay")
    plain, _, statistics = read(result["report"]).partition("Method and statistics")
    cedar = rows_of(result)["Cedar"]
    assert f"with the impact ratio: Cedar ({cedar['stratified']['impact_ratio']:.3f}), Birch" in plain
    assert f"the gap that remains: Cedar ({100 * cedar['adjusted']['marginal_effect']:.1f} points), Birch" in plain
    assert re.search(
        r"In pay needs attention The average stands out for Birch \(-[23]\.\d+ against Alder, and -", plain
    )
    assert "odds" not in plain and "the odds of selection for Cedar" in statistics


def test_an_audit_that_passes_four_fifths_still_opens_with_what_is_wrong(site):
    frame = people(6000, shares={"Alder": 0.5, "Birch": 0.5})
    hired = pl.when(group="Alder").then(pl.col("label") == 1).otherwise(pl.col("id") % 10 < 6)
    site.write("scores/a.parquet", frame.with_columns(hired=hired))
    result = site.configure(scores={"score": None, "decision": "hired"}).ok("audit")
    answer = read(result["report"]).partition("Impact ratios")[0]
    assert result["answer"] == {
        "level": "attention",
        "text": "No group is under four fifths. But 2 findings need attention.",
    }
    assert "The TPR gap is" in answer


def test_a_failure_that_is_withheld_is_no_pass(site):
    counts = [("A", 500, 1000), ("B", 490, 1000), ("C", 0, 4)]
    result = selections(site, counts).ok("audit")
    assert result["answer"]["text"] == "1 group is under four fifths."
    public = json.loads((Path(result["folder"]) / "tables.json").read_text())
    assert public["answer"]["text"] == "No group that can be compared is under four fifths."


def test_cutoffs_by_group_are_only_for_a_project_that_uses_them(lender, site):
    assert "What each criterion would do" in read(lender.audit["report"])
    site.write("scores/a.parquet", people(1500).with_columns(pl.col("score").round(1)))
    for flags, are_shown in (([], False), (["--group-cutoffs"], True)):
        result = site.ok("audit", "--threshold", 0.5, *flags)
        stored = json.loads((Path(result["folder"]) / "tables.json").read_text())["comparison"]["criteria"]
        assert any(rule["groups"] for rule in stored if not rule["group_blind"]) == are_shown
        assert ("Cut-offs, for scores" in read(result["report"])) == are_shown
        assert all(rule["groups"] for rule in result["comparison"]["criteria"])


def test_the_summary_for_local_law_144_is_a_draft_until_it_has_all_that_the_rule_asks(hiring, tmp_path):
    assert "set distribution_date, auditor, data" in read(hiring.audit["local_law_144_summary"])
    site = selections(Site(tmp_path), [*HIRES, ("Female", "Other", 1, 3), ("Male", None, 5, 20)], ("sex", "race"))
    site.configure(local_law_144={"distribution_date": "2024-05-01", "auditor": "An auditor", "data": "Applications."})
    assert "--publish-small-categories" in read(site.ok("audit")["local_law_144_summary"])
    text = read(site.ok("audit", "--publish-small-categories", "--reference", "race=Black")["local_law_144_summary"])
    assert "Draft" not in text and "a.parquet" not in text and "Distribution date 2024-05-01" in text
    assert "Assessed 1,603 people" in text and "By race. In an unknown category, and so in no row: 20 people" in text
    assert "Female / Black 200 30 15.0% 0.300" in text and "Female / Other 3 1 33.3% 0.667" in text
    excluding = ["audit", "--publish-small-categories", "--exclude-small"]
    assert "set exclusion" in read(site.ok(*excluding)["local_law_144_summary"])
    site.configure(local_law_144={"exclusion": "Three applicants are too few."})
    text = read(site.ok(*excluding)["local_law_144_summary"])
    assert "Draft" not in text and "left out Three applicants are too few." in text


@pytest.mark.parametrize(("few", "said"), [(0, "120 of them"), (3, "Some of them")])
def test_the_summary_for_local_law_144_counts_everyone_assessed_once(site, few, said):
    row = pl.int_range(pl.len())
    frame = people(1200).with_columns(
        score=row % 101,
        group=pl.when(row >= 1200 - few).then(pl.lit("few")).when(row % 4 > 0).then(pl.format("g{}", row % 2)),
        hired=pl.when(row >= 120).then(row % 3 == 0),
    )
    site.write("scores/a.parquet", frame)
    site.configure(scores={"decision": "hired", "date": None}, outcomes=None)
    text = read(site.ok("audit")["local_law_144_summary"])
    assert f"Assessed 1,200 people. Without a decision {said}." in text
    median = re.search(r"the median of everyone, which is about ([\d.]+)\. ", text)[1]
    assert float(median) == pytest.approx(frame["score"].median(), abs=0.5)


def test_a_capped_version_tells_the_caps_cost_from_the_criterions(lender):
    text, version = read(lender.version["report"]), lender.capped
    answer = text.partition("Before you approve it")[0]
    assert "Constraints: at most 20.0% of people are accepted." in answer and "label = yes" in answer
    assert f"cost {version['expected_loss']:.2f} USD per person" in answer and "fairops promote 2" in answer
    assert "who would have been accepted, of the 6,000 that it was fitted on" in answer
    free = next(rule for rule in lender.comparison["criteria"] if rule["name"] == "max_profit")["expected_loss"]
    criterion, cap = map(float, re.search(r"itself adds ([\d.]+) USD.*The other ([\d.]+) over", text).groups())
    expected = version["expected_loss"] - free, free - version["single_threshold_loss"]
    assert (criterion, cap) == pytest.approx(expected, abs=0.005)
    loss, declined, accepted = map(float, re.search(r"This version ([\d.]+) ([\d.]+) ([\d.]+)", text).groups())
    assert (120 * declined + 300 * accepted) / 1000 == pytest.approx(loss, abs=0.03)


@pytest.mark.parametrize(("ratio", "is_borderline"), [(0.81, True), (0.99, False)])
def test_a_version_that_barely_passes_four_fifths_warns_its_approver(site, ratio, is_borderline):
    frame = people(6000, shares={"Alder": 0.5, "Birch": 0.5}, shift={"Birch": -3})
    site.write("scores/a.parquet", frame.with_columns(pl.col("score").round(1)))
    site.ok("fit", "--criterion", "max_profit", "--min-impact-ratio", ratio)
    with open_context(site.config) as context:
        seen = review(context, 1)
    form = write_approval_form(seen.version, seen.standing, seen.change, None, None, False)
    assert ("borderline for Birch" in form) == is_borderline
    assert ("(0.810): among new people it could be under four fifths." in form) == is_borderline


def test_the_terminal_writes_a_loss_in_the_users_unit(lender):
    text = lender.site.run("show", 2).out + lender.site.run("compare").out
    assert "loss per person (USD)" in text and "Loss is in USD per person" in text and "cost units" not in text


def test_a_version_names_the_promotion_to_come(lender, tmp_path):
    site = copy_of(lender.site, tmp_path)
    site.ok("promote", 2, "--effective", day(30))
    text = read(site.ok("report", 2)["report"])
    assert f"This version takes over on {day(30)}" in text and "fairops promote" not in text


def test_a_comparisons_commands_fit_the_rules_that_it_shows(lender, tmp_path):
    site = copy_of(lender.site, tmp_path)
    page = Path(lender.comparison["report"]).read_text(encoding="utf-8")
    commands = [re.sub("<[^>]+>", "", row) for row in re.findall(r'<tr class="command">(.*)</tr>', page)]
    assert len(commands) == len(lender.comparison["criteria"])
    for command, rule in list(zip(commands, lender.comparison["criteria"], strict=True))[1:3]:
        assert site.ok(*shlex.split(command)[1:])["expected_loss"] == pytest.approx(rule["expected_loss"])
    assert "its loss includes them: at most 20.0% of people" in read(lender.comparison["report"])


def test_a_comparison_does_not_commend_a_rule_that_ignores_the_score(site):
    site.write("scores/a.parquet", people(1500).with_columns(pl.col("score").round(1)))
    text = read(site.ok("compare", "--report", "--group-blind")["report"])
    answer = text.partition("The choices")[0]
    assert re.search("Not counted, because they treat people alike whatever their score: .*equalized odds", answer)
    assert "Equalized odds ignores the score" in text and "Max profit ignores" not in text


def test_monitoring_says_what_is_open_since_when_and_what_was_never_checked(lender):
    text = read(lender.monitoring["report"])
    assert f"2 incidents are open, as of {day(2)}." in text
    assert f"1 night was decided and not checked. Run fairops monitor --date {day(3)}" in text
    for incident in lender.incidents:
        assert f"for {incident['group']['group']}, since {incident['since']}" in text
        assert incident["next_step"].replace("`", "") in text
    assert f"they end on {day(0)}. They cannot show what began after that: the change in scores for Cedar" in text


def test_monitoring_that_has_fallen_behind_is_not_all_clear(live):
    for offset in range(3):
        live.night(offset)
    live.ok("apply", "--from", day(0), "--to", day(2))
    live.ok("monitor", "--date", day(0))
    text = read(live.ok("report")["report"])
    assert f"Out of date: nothing has been checked since {day(0)}." in text and "No incident is open" not in text


def test_monitoring_gives_one_reason_for_all_the_groups_that_it_cannot_measure(live):
    live.configure(outcomes={"matures_after_days": 30})
    live.night(0)
    live.apply(0)
    live.ok("monitor", "--date", day(0))
    assert "TPR and FPR. Alder, Birch, Cedar: no batch" in read(live.ok("report")["report"])


def test_the_index_links_to_pages_that_exist_and_names_nobody(lender):
    index = lender.monitoring["index"]
    text = read(index)
    for words in ("2 incidents are open", "Version 1: equalized odds", f"{day(3)}: 1,500 rows", "Awaiting approval"):
        assert words in text
    assert lender.audit["answer"]["text"] in text and "Ada Approver" not in text
    links = [lender.site.store / value for name, value in Html({"report": index}).attributes if name == "href"]
    assert {Path(lender.audit["report"]), Path(lender.version["report"])} < set(links)
    assert all(link.is_file() for link in links)


def test_commands_keep_the_index_current(live):
    index = live.store / "index.html"
    assert "Version 1: equalized odds" in read(index)
    live.night(0)
    live.apply(0)
    assert f"{day(0)}: 300 rows" in read(index) and "1 night has not been checked" in read(index)
    live.ok("monitor", "--date", day(0))
    assert f"Checked up to {day(0)}" in read(index)
    live.ok("withdraw", "--date", day(0), "--reason", "a mistake")
    assert "300 rows" not in read(index)


def test_an_index_that_cannot_be_written_fails_no_job(lender, tmp_path):
    site = copy_of(lender.site, tmp_path)
    (site.store / "index.html").unlink()
    (site.store / "index.html").mkdir()
    steps = []
    with open_context(site.config, steps.append) as context, keep_index_current(context):
        assert reject(context, 2, "too few are accepted")["changed"]
    assert "The index page was not rewritten" in steps[-1]


def test_pages_have_one_word_for_each_thing(hiring, lender):
    results = (hiring.audit, lender.audit, lender.version, lender.comparison, lender.monitoring)
    text = " ".join(read(path) for path in (*(each["report"] for each in results), lender.monitoring["index"]))
    prose = re.sub(r"--[a-z-]+[ =]\S+", "", text)
    retired = r"\b[Cc]hance\b|4/5|[Tt]hreshold|Kolmogorov|[Pp]romised|\b1 (?:people|rows|groups)|[a-z]+_[a-z]+"
    assert re.findall(retired, prose) == []


def test_the_approval_form_has_what_should_stop_an_approval(site):
    shares = {"Alder": 0.6, "[Birch](x) <b>": 0.4}
    frame = people(3000, shares=shares, shift={"[Birch](x) <b>": -1}).with_columns(pl.col("score").round(1))
    site.write("scores/a.parquet", frame)
    site.ok("fit", "--criterion", "max_profit", "--max-selection-rate", 0.3)
    site.write("scores/b.parquet", people(6, seed=1, first_id=5000, shares={"Tiny": 1.0}))
    site.ok("fit", "--criterion", "max_profit", "--max-selection-rate", 0.3)
    with open_context(site.config) as context:
        whole, restricted = (
            write_approval_form(each.version, each.standing, each.change, None, None, each.is_restricted)
            for each in (review(context, 1), review(context, 2))
        )
    assert r"\[Birch\](x) \<b\> is under four fifths" in whole and "- **Alder:** 0." in whole
    assert "At most 30.0% of people" in whole and "Among new people the gap is at most" in whole
    assert "At least one group is under four fifths" in restricted and "Tiny" not in restricted
    assert re.findall(r"[\d.]+%|\d\.\d+ ", restricted) == ["30.0%"]


def test_a_note_on_many_incidents_fits_airflows_database(lender):
    with open_context(lender.site.config) as context:
        note = write_alert_note(context.store.state.open_incidents * 10, "/fairops/page")
    assert len(note) <= 1000 and f"for Cedar, since {day(2)}, and 19 more" in note and "**Next:**" in note


def test_an_alert_explains_the_rates_that_it_names_once(lender):
    with open_context(lender.site.config) as context:
        incidents = context.store.state.open_incidents
    message = compose_message("id", "test", incidents[0].since, News(incidents * 2, [], [], [], {}))
    meaning = "TPR is the share accepted among people with the favorable outcome."
    assert message.body.count(meaning) == 1
    assert {("TPR" in notice.body, meaning in notice.body) for notice in message.notices} == {
        (True, True),
        (False, False),
    }


def test_a_search_says_why_no_candidate_was_tested(site):
    frame = people(6000)
    frame = frame.with_columns(
        lottery=np.random.default_rng(5).random(len(frame)),
        harsher=pl.col("score") - 0.2 * (pl.col("group") != "Alder"),
    )
    site.write("scores/a.parquet", frame)
    result = site.ok("alternatives", "--score", "lottery", "--score", "harsher", "--threshold", 0.5)
    obstacles = {each["score"]: each["obstacles"] for each in result["candidates"]}
    assert result["held_out"] is None and "loss" in obstacles["lottery"] and obstacles["harsher"] == ["gain"]
    answer = read(result["report"]).partition("Each score")[0]
    assert "it loses more than is allowed" in answer and "For harsher: it does not raise the impact ratio" in answer


def test_cutoffs_that_differ_are_written_apart():
    assert format_cutoffs([0.999506, 0.99946], least_digits=4) == ["0.99951", "0.99946"]
    assert format_cutoffs([1234567.0, 0.12345678, -0.0]) == ["1234567", "0.123457", "0"]
    assert format_band(0.24611, 0.240318, higher_is_better=False) == "over 0.240318, up to 0.24611"


def test_a_comparison_says_who_is_left_out(site):
    site.write("scores/a.parquet", people(900).with_columns(group=pl.when(pl.col("id") >= 20).then("group")))
    assert any(note.startswith("Left out: 20 rows") for note in site.ok("compare")["notes"])
