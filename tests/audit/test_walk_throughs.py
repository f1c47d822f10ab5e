"""The manual's walk-throughs run as written, and show what it says that they do."""

import shlex

import numpy as np
import polars as pl
from scipy.special import expit

from tests.audit.analyses import by_name
from tests.test_project import blocks


def follow(site, number):
    site.config.write_text(blocks("comparing.md", "toml")[number])
    return [site.ok(*shlex.split(line)[1:]) for line in blocks("comparing.md", "sh")[number].splitlines()]


def test_the_lenders(site):
    random = np.random.default_rng(1)
    is_black = random.random(4000) < 0.3
    score, debt = random.normal(690 - 35 * is_black, 50).round(), random.beta(3, 5, 4000).round(2)
    approved = random.random(4000) < expit((score - 600) / 40 - 3 * debt)
    loans = {
        "race": np.where(is_black, "Black", "White"),
        "credit_score": score,
        "debt_to_income": debt,
        "purpose": random.choice(["car", "home"], 4000),
        "approved": np.where(approved, "yes", "no"),
        "apr": pl.Series(20 - score / 50 + random.normal(size=4000)).scatter(np.flatnonzero(~approved), None),
    }
    site.write("loans.csv", pl.DataFrame(loans))
    decided, cut_offs = follow(site, 0)
    adjusted, apr = by_name(decided)["Black"]["adjusted"], by_name(decided)["Black"]["amounts"]["apr"]
    assert adjusted["raw_odds_ratio"] < 0.65 and not adjusted["significant"]
    assert min(adjusted["explained"], key=adjusted["explained"].get) == "credit_score"
    assert apr["significant"] and not apr["adjusted_significant"]
    assert [each["threshold"] for each in cut_offs["thresholds"]] == [620, 640, 660]
    assert by_name(cut_offs)["Black"]["selected"] == (score[is_black] >= 640).sum()


def test_the_employers(site):
    random = np.random.default_rng(0)
    requisition = random.integers(0, 100, 5000)
    is_contested = requisition < 50
    is_woman = random.random(5000) < np.where(is_contested, 0.8, 0.2)
    screened = random.random(5000) < np.where(is_contested, 0.15, 0.7) + 0.12 * is_woman
    interviewed = screened & (random.random(5000) < 0.8)
    offered = interviewed & (random.random(5000) < 0.7)
    applicants = {
        "requisition": [f"R-{number}" for number in requisition],
        "sex": np.where(is_woman, "Female", "Male"),
        "screened": np.where(screened, "yes", "no"),
        "interviewed": np.where(screened, np.where(interviewed, "yes", "no"), ""),
        "offered": np.where(interviewed, np.where(offered, "yes", "no"), ""),
    }
    site.write("applicants.csv", pl.DataFrame(applicants))
    [audit] = follow(site, 1)
    women = by_name(audit)["Female"]
    assert women["below_four_fifths"] and women["stratified"]["impact_ratio"] > 1
    assert audit["findings"][0]["text"].startswith("The pooled figures and the segments disagree on Female.")
    reached = [by_name(each)["Female"]["count"] for each in audit["stages"]]
    assert reached == [is_woman.sum(), (is_woman & screened).sum(), (is_woman & interviewed).sum()]
