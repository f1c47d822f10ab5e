"""Public data against figures from an independent linear program."""

import pytest

from tests.support import shared

PAPER_COSTS = ("--false-positive-cost", 0.82, "--false-negative-cost", 0.18)
MAX_PROFIT = 13_305.89


@pytest.fixture
def fico(site):
    source = {"source": shared("fico/counts.csv"), "date": None, "groups": ["race"], "weight": "weight"}
    return site.configure(scores=source | {"weight_is": "count"}, outcomes={"label": "repaid"})


def profit_share(fico, *flags):
    loss, most = (
        fico.ok("fit", *PAPER_COSTS, *each)["expected_loss"] for each in (flags, ("--criterion", "max_profit"))
    )
    return 100 * (MAX_PROFIT - (loss - most) * 174_047) / MAX_PROFIT


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        (("--criterion", "max_profit", "--group-blind"), 99.350),
        (("--criterion", "equal_opportunity"), 92.898),
        (("--criterion", "equalized_odds"), 80.423),
        (("--criterion", "demographic_parity"), 70.474),
        (("--tolerance", 0.01), 84.607),
        (("--tolerance", 0.05), 95.078),
    ],
)
def test_the_papers_case_study(fico, flags, share):
    assert profit_share(fico, *flags) == pytest.approx(share, abs=0.001)


def test_compare_gives_the_papers_table(fico):
    compared = fico.ok("compare", *PAPER_COSTS)
    shares = {rule["name"]: 100 * rule["share_of_max_profit"] for rule in compared["criteria"]}
    exact = {"group_blind": 99.350, "equal_opportunity": 92.898, "equalized_odds": 80.423, "demographic_parity": 70.474}
    assert {name: shares[name] for name in exact} == pytest.approx(exact, abs=0.001)
    frontier = {point["tolerance"]: 100 * point["share_of_max_profit"] for point in compared["frontier"]}
    assert [frontier[0.01], frontier[0.05]] == pytest.approx([84.607, 95.078], abs=0.001)
    assert not fico.store.exists()


def test_the_narrowest_chords_on_the_papers_data(fico):
    assert fico.ok("fit")["randomized_share"] == pytest.approx(0.162, abs=0.005)
    version = fico.ok("fit", *PAPER_COSTS)
    assert version["randomized_share"] == pytest.approx(0.252, abs=0.005)
    assert len(version["groups"]) == 4
    for group in version["groups"]:
        assert (group["fpr"], group["tpr"]) == pytest.approx((0.1192, 0.7198), abs=5e-5)


COMPAS = (
    {"score": "decile_score", "higher_is_better": False, "date": "month"},
    {"label": "two_year_recid", "favorable": 0},
)
INCOME = {"score": "prediction", "id": None, "date": None}, {}


@pytest.mark.parametrize(
    ("file", "settings", "group", "losses"),
    [
        ("compas.csv", COMPAS, "race", [0.340726, 0.352645, 0.368586, 0.350619, 0.355701]),
        ("compas.csv", COMPAS, "sex", [0.340588, 0.343112, 0.350791, 0.342201, 0.344810]),
        ("income_scores.csv", INCOME, "group", [0.144042, 0.149998, 0.156740, 0.144779, 0.162033]),
    ],
)
def test_losses_with_equal_costs(site, file, settings, group, losses):
    site.configure(scores=settings[0] | {"source": shared(file), "groups": [group]}, outcomes=settings[1])
    rules = [("max_profit", 0), ("equal_opportunity", 0), ("equalized_odds", 0), ("equalized_odds", 0.05)]
    found = [
        site.ok("fit", "--criterion", criterion, "--tolerance", tolerance)["expected_loss"]
        for criterion, tolerance in [*rules, ("demographic_parity", 0)]
    ]
    assert found == pytest.approx(losses, abs=1e-6)
