import pytest

from tests.support import day, people


@pytest.fixture
def three(site):
    site.write("scores/history.parquet", people(900))
    for tolerance in (0, 0.05, 0.1):
        site.ok("fit", "--tolerance", tolerance)
    for offset in range(6):
        site.night(offset, 20)
    return site


def in_force(site, *offsets):
    return [site.ok("versions", "--date", day(offset))["in_force"] for offset in offsets]


def test_fitting_never_promotes(three):
    assert three.refused("apply", "--date", day(0))["code"] == "no_version"
    assert three.refused("promote", 9)["code"] == "no_such_version"


def test_a_backfill_uses_the_version_in_force_on_each_date(three):
    assert three.ok("promote", 1)["effective"] is None
    three.apply(1)
    assert f"Version 2 is in force from {day(2)}." in three.run("promote", 2).out
    three.ok("promote", 3, "--effective", day(4))
    batches = three.ok("apply", "--from", day(0), "--to", day(5))["batches"]
    assert [batch["version"] for batch in batches] == [1, 1, 2, 2, 3, 3]


def test_a_promotion_cannot_be_backdated(three):
    three.ok("promote", 1)
    three.apply(2)
    assert three.refused("promote", 2, "--effective", day(2))["code"] == "backdated"


def test_rollback_twice_steps_back_two_and_history_keeps_its_answers(three):
    for version in (1, 2, 3):
        three.ok("promote", version)
        three.apply(version - 1)
    assert three.ok("promote", 3)["changed"] is False
    assert three.ok("rollback")["version"] == 2
    three.apply(3)
    assert three.ok("rollback")["version"] == 1
    assert three.refused("rollback")["code"] == "nothing_to_roll_back"
    assert in_force(three, 0, 1, 2, 3, 4) == [1, 2, 3, 2, 1]


def test_rolling_back_a_future_promotion_cancels_it(three):
    three.ok("promote", 1)
    three.apply(0)
    three.ok("promote", 2, "--effective", day(4))
    three.ok("rollback")
    assert in_force(three, 1, 4, 9) == [1, 1, 1]


def test_a_superseded_future_promotion_is_not_announced_as_in_force(three):
    three.ok("promote", 1)
    three.apply(0)
    three.ok("promote", 2, "--effective", day(4))
    three.ok("promote", 3)
    assert three.ok("status", "--as-of", day(1))["scheduled_promotions"] == []
    assert three.ok("rollback")["version"] == 1
    assert in_force(three, 1, 4) == [1, 2]
