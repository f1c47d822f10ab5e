"""How hand-written checks open, worsen, resolve and reopen incidents."""

import datetime as dt

import pytest

from fairops.core.drift.checks import GROUP_IS_GONE, Check, grade_severity
from fairops.core.drift.incidents import advance
from fairops.core.drift.night import count_days_alerting, count_fresh_nights
from tests.core.drift_nights import ALDER, BIRCH, CEDAR


def day(number):
    return dt.date(2026, 1, 1) + dt.timedelta(days=number - 1)


def ok(kind="selection_rate", group=CEDAR, **changes):
    check = Check(
        kind=kind, group=group, verdict="ok", value=0.0, margin=0.05, people=1000, reference_people=1000, version=1,
        first_date=None, last_date=None, nights=1, summary=f"{kind}.",
    )  # fmt: skip
    return check.but(**changes)


def alert(impact=0.1, kind="selection_rate", group=CEDAR, observed=0.4, **changes):
    details = {"impact": impact, "observed": observed, "expected": 0.5}
    return ok(kind, group, verdict="alert", value=0.1, severity=grade_severity(impact), details=details).but(**changes)


def gap(lowest, highest):
    details = {"impact": 0.1, "lowest_group": lowest, "highest_group": highest}
    return alert(kind="parity_gap", group=None, rate="tpr", details=details)


class Monitor:
    """Runs one night after another, and tells people of whatever is new, as the monitor job does."""

    def __init__(self):
        self.days = []
        self.incidents = {}

    def run(self, *checks, nights=1, outcomes_unread=False):
        """Return the incidents that the last of these nights moved, as they were before anyone was told."""
        for _ in range(nights):
            self.days.append(day(len(self.days) + 1))
            today = self.days[-1]
            dated = [
                check.but(first_date=check.first_date or today, last_date=check.last_date or today) for check in checks
            ]
            moved = advance(list(self.incidents.values()), dated, self.days, outcomes_unread)
            for each in moved:
                is_news = not each.resolved and (not each.announced or each.news)
                self.incidents[each.id] = each.as_told() if is_news else each
        return moved


@pytest.fixture
def monitor():
    return Monitor()


def test_checks_that_do_not_alert_open_nothing(monitor):
    assert monitor.run(ok(), ok(group=BIRCH, verdict="insufficient_evidence")) == []


def test_an_alert_opens_an_incident_that_dates_from_its_evidence(monitor):
    monitor.run(ok(), nights=4)
    [incident] = monitor.run(alert(0.3, first_date=day(3)))
    assert (incident.since, incident.opened, incident.resolved) == (day(3), day(5), None)
    assert (incident.group, incident.version, incident.severity, incident.announced) == (CEDAR, 1, "high", False)
    assert incident.harms == {"fewer accepted by version 1": 0.3}


def test_the_checks_of_one_group_share_an_incident_that_leads_with_acceptance(monitor):
    drift, volume = monitor.run(alert(kind="score_drift"), alert(), alert(kind="volume", group=None))
    assert (drift.kinds, drift.summary) == (["score_drift", "selection_rate"], "selection_rate. score_drift.")
    assert volume.kinds == ["volume"]


@pytest.mark.parametrize(
    ("told", "now", "news"),
    [
        (0.10, 0.10, None),
        (0.10, 0.19, None),
        (0.10, 0.20, "worse"),  # doubled
        (0.02, 0.08, None),  # doubled, but by less than ten points
        (0.18, 0.25, "worse"),  # has become high
        (0.22, 0.25, None),  # has become high, but only just moved
        (0.60, 0.72, None),
        (0.60, 0.75, "worse"),  # over a third of the unaffected are now affected
        (0.60, 0.10, None),
    ],
)
def test_only_a_much_larger_impact_is_news(monitor, told, now, news):
    [first] = monitor.run(alert(told))
    [second] = monitor.run(alert(now))
    assert (second.id, second.news) == (first.id, news)


def test_a_creeping_impact_is_compared_with_what_was_told_and_not_with_last_night(monitor):
    monitor.run(alert(0.1))
    assert [monitor.run(alert(impact))[0].news for impact in (0.14, 0.18, 0.22, 0.24)] == [None, None, "worse", None]


@pytest.mark.parametrize(("mild_nights", "news"), [(1, None), (6, "worse")])
def test_a_harm_that_has_eased_for_a_while_is_news_when_it_returns(monitor, mild_nights, news):
    monitor.run(alert(0.4))
    monitor.run(alert(0.05), nights=mild_nights)
    assert monitor.run(alert(0.4))[0].news == news


@pytest.mark.parametrize(
    ("first", "then", "news"),
    [
        (alert(0.0, "score_drift"), alert(), "new harm"),
        (alert(), alert(observed=0.6), "new harm"),
        (alert(), alert(kind="roc_drift", last_date=day(1)), "new harm"),
        (alert(), alert(kind="roc_drift"), None),
        (alert(kind="held_rows"), alert(kind="held_rows", group=BIRCH), "new harm"),
        (alert(kind="held_rows", group=None), alert(kind="held_rows", group=BIRCH), None),
    ],
    ids=["decisions feel it", "the other way", "later outcomes", "tonight's outcomes", "another held", "all held"],
)
def test_a_harm_is_new_unless_it_follows_from_one_that_was_told(monitor, first, then, news):
    monitor.run(first)
    [incident] = monitor.run(first, then)
    assert incident.news == news


@pytest.mark.parametrize(("alerting", "quiet"), [(1, 1), (7, 1), (8, 3)])
def test_an_incident_that_has_lasted_needs_more_quiet_nights(monitor, alerting, quiet):
    monitor.run(alert(), nights=alerting)
    monitor.run(ok(), nights=10)
    [incident] = monitor.incidents.values()
    assert (incident.resolved, incident.ending) == (day(alerting + quiet), None)


@pytest.mark.parametrize(
    ("check", "outcomes_unread", "is_resolved"),
    [
        (ok(value=None), False, False),
        (ok(value=0.03, details={"impact": 0.05}), False, False),
        (ok(value=0.02, details={"impact": 0.05}), False, True),
        (ok(value=None, version=2), False, True),
        (ok(value=None, version=2), True, False),
    ],
    ids=["nobody to measure", "over half its margin", "under half", "version replaced", "outcomes unread"],
)
def test_a_quiet_night_resolves_only_what_it_shows_to_be_over(monitor, check, outcomes_unread, is_resolved):
    monitor.run(alert())
    [incident] = monitor.run(check, outcomes_unread=outcomes_unread)
    assert incident.is_quiet
    assert incident.resolved == (day(2) if is_resolved else None)


def test_an_old_incident_stays_open_while_decisions_differ_at_all(monitor):
    monitor.run(alert(), nights=29)
    [incident] = monitor.run(ok(value=0.02, details={"impact": 0.05}), nights=10)
    assert incident.resolved is None


def test_the_incident_of_a_group_that_is_gone_is_closed_with_that_reason(monitor):
    monitor.run(alert())
    [incident] = monitor.run(ok(value=None, summary=f"Cedar: {GROUP_IS_GONE}"))
    assert (incident.resolved, incident.ending) == (
        day(2),
        "It is closed because the group is no longer in the batches.",
    )


@pytest.mark.parametrize(
    ("alerting", "quiet", "version", "is_same"),
    [(1, 14, 1, True), (1, 15, 1, False), (1, 2, 2, False), (8, 92, 1, True), (8, 93, 1, False)],
)
def test_an_alert_soon_after_a_resolution_reopens_the_incident(monitor, alerting, quiet, version, is_same):
    [first] = monitor.run(alert(), nights=alerting)
    monitor.run(ok(), nights=quiet)
    [again] = monitor.run(alert(version=version))
    assert (again.id == first.id, again.resolved, again.announced) == (is_same, None, False)


def test_a_relapse_records_its_pause_and_needs_eight_quiet_nights(monitor):
    monitor.run(alert())
    monitor.run(ok(), nights=2)
    [reopened] = monitor.run(alert())
    assert reopened.pauses == [(day(2), day(4))]
    assert (reopened.as_before(day(4)).resolved, reopened.as_before(day(4)).pauses) == (day(2), [])
    monitor.run(ok(), nights=10)
    [incident] = monitor.incidents.values()
    assert [number for number in range(15) if incident.is_open_on(day(number))] == [1, *range(4, 12)]


@pytest.mark.parametrize(("groups", "incidents"), [(8, 8), (9, 1)])
def test_more_than_eight_groups_that_drift_at_once_share_an_incident(monitor, groups, incidents):
    assert len(monitor.run(*(alert(group={"group": f"g{number}"}) for number in range(groups)))) == incidents


def test_a_later_group_joins_the_many_and_an_earlier_one_keeps_its_own_incident(monitor):
    many = [alert(group={"group": f"g{number}"}) for number in range(9)]
    monitor.run(alert())
    monitor.run(alert(), *many)
    own, shared = monitor.run(alert(), *many[:2], alert(group=BIRCH))
    assert (own.group, shared.group) == (CEDAR, None)
    assert shared.summary.endswith("3 groups are affected.")


def test_a_gap_joins_the_worse_drift_of_its_two_groups(monitor):
    moved = monitor.run(gap(BIRCH, CEDAR), alert(0.9, group=ALDER), alert(0.1, group=BIRCH), alert(0.3))
    assert [each.group for each in moved if "parity_gap" in each.kinds] == [CEDAR]


def test_a_gap_between_groups_that_have_not_drifted_has_its_own_incident(monitor):
    assert [each.kinds for each in monitor.run(gap(ALDER, BIRCH), alert())] == [["selection_rate"], ["parity_gap"]]


def test_later_checks_learn_how_long_they_have_alerted_and_which_nights_are_dealt_with(monitor):
    monitor.run(alert(), nights=2)
    [incident] = monitor.run(alert(), gap(CEDAR, BIRCH))
    assert count_days_alerting(day(4), [incident]) == {alert().name: 3, gap(CEDAR, BIRCH).name: 1}
    [resolved] = monitor.run(ok())
    assert count_days_alerting(day(5), [resolved]) == {}
    days = [day(number) for number in range(1, 32)]
    assert count_fresh_nights(day(6), days[:6], [resolved]) == {resolved.subject: 3, "parity_gap": 3}
    assert count_fresh_nights(day(31), days, [resolved]) == {}
