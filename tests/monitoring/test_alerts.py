import json
import re

import apprise
import polars as pl
import pytest
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP
from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

from fairops.alerts.send import send
from tests.monitoring.nights import DRIFT, checks, monitor, run_night
from tests.support import day

pytestmark = pytest.mark.integration  # they start mail and web servers


def test_one_message_when_it_opens_and_one_when_it_resolves(watched, webhook):
    watched.configure(monitor={"notify": [webhook.url]})
    alerting = [run_night(watched, offset, **(DRIFT if 2 <= offset <= 4 else {}))["alert"] for offset in range(16)]
    monitor(watched, 15)
    assert alerting[:5] == [False, False, True, True, True]
    assert alerting[2:] == sorted(alerting[2:], reverse=True), "it must not flap"
    assert not alerting[9]
    opened, resolved = webhook.received
    assert opened["type"] == "warning"
    for words in ("Cedar", "moved most, by 2", " people on ", f"since {day(2)}", "Next: "):
        assert words in opened["message"]
    assert resolved["type"] == "success"
    assert watched.ok("status")["incidents"] == []


def test_a_backfill_announces_nothing_that_is_over(watched, webhook):
    watched.configure(monitor={"notify": [webhook.url]})
    for offset in range(7):
        watched.night(offset, 3000, **(DRIFT if offset == 1 else {}))
    watched.ok("apply", "--from", day(0), "--to", day(6))
    result = watched.ok("monitor", "--from", day(0), "--to", day(6))
    alerting = [night["date"] for night in result["nights"] if any(c["verdict"] == "alert" for c in night["checks"])]
    assert alerting == [str(day(1))]
    assert f"opened on {day(1)} and was over on {day(2)}" in result["notes"][-1]
    assert monitor(watched, 1)["alert"]
    assert webhook.received == []
    assert watched.ok("status")["incidents"] == []


def test_what_a_backfill_leaves_open_is_announced_by_the_next_night(watched, webhook):
    watched.configure(monitor={"notify": [webhook.url]}).night(0, 3000, **DRIFT)
    watched.apply(0)
    monitor(watched, 0, "--quiet")
    assert webhook.received == []
    run_night(watched, 1, **DRIFT)
    assert len(webhook.received) == 1


def test_a_failed_delivery_is_visible_and_retried_for_that_target_alone(watched, webhook, mailbox):
    watched.configure(monitor={"notify": [webhook.url, mailbox.url]}).night(0, 3000, **DRIFT)
    watched.apply(0)
    webhook.up = False
    outcome = watched.run("monitor", "--date", day(0))
    assert (outcome.status, "not delivered" in outcome.err) == (3, True)
    assert watched.ok("status")["undelivered_messages"] == 1
    webhook.up = True
    assert run_night(watched, 1, **DRIFT)["delivery"] == {"sent": 1, "waiting": 0, "failures": []}
    assert len(webhook.received) == len(mailbox.received) == 1
    assert "alert, high severity. Cedar: 77.9% were accepted" in " ".join(mailbox.received[0]["Subject"].split())
    stored = b"".join(path.read_bytes() for path in watched.store.rglob("*") if path.is_file())
    assert "hunter2" not in outcome.out + outcome.err
    assert b"hunter2" not in stored


def test_a_real_gap_within_the_bound_is_reported_once_and_never_ok(site, webhook):
    site.configure(monitor={"notify": [webhook.url]}).go_live(500)
    for offset in range(2):
        result = run_night(site, offset, 60_000)
        assert not result["alert"]
        assert any(check["finding"] and check["verdict"] != "ok" for check in checks(result, "parity_gap"))
    assert [message["type"] for message in webhook.received] == ["info"]


def test_a_groups_name_stays_text(site, webhook, mailbox):
    hostile = "<script>x</script> <!channel>"
    shares = {"Alder": 0.5, hostile: 0.5}
    site.configure(monitor={"notify": [webhook.url, mailbox.url]}).go_live(shares=shares)
    run_night(site, 0, shares=shares, shift={hostile: 1})
    assert "<script>x</script>" in webhook.received[0]["message"]
    assert "<!channel>" not in webhook.received[0]["message"]
    assert mailbox.received[0].get_content_type() == "text/plain"


def test_check_sends_a_test_alert(live, webhook):
    assert live.configure(monitor={"notify": [webhook.url]}).ok("check", "--notify")["ok"]
    assert "test alert" in webhook.received[0]["title"]


def test_monitoring_that_cannot_run_blocks_no_decision(live):
    live.configure(outcomes={"source": "outcomes.csv", "matures_after_days": 0}, monitor={"notify": ["${UNSET_URL}"]})
    live.write("outcomes.csv", pl.DataFrame({"id": [1], "label": ["maybe"]}))
    for offset in (0, 1):
        live.night(offset)
        assert live.apply(offset)["status"] == "published"
        outcome = live.run("monitor", "--date", day(offset))
        assert outcome.status == 2 and "[bad_label]" in outcome.err
        assert "The checks that need no outcomes have run" in outcome.err


def test_faulty_outcomes_do_not_hide_a_drift(watched, webhook):
    watched.configure(monitor={"notify": [webhook.url]})
    watched.write(f"scores/{day(0)}.parquet", watched.night(0, 3000, **DRIFT).with_columns(label=pl.col("id") % 3))
    watched.apply(0)
    assert watched.ok("monitor", "--date", day(0), status=2)["error"]["code"] == "bad_label"
    assert "Cedar: 77.9% were accepted where 55.7% is usual" in webhook.received[0]["title"]


def test_an_incident_that_cannot_be_measured_ends_with_its_version(watched):
    assert run_night(watched, 0, change=lambda frame: frame.with_columns(label=1 - pl.col("label")))["alert"]
    watched.configure(outcomes={"observed_for": "accepted"})
    assert run_night(watched, 1)["alert"]
    watched.ok("promote", watched.ok("fit", "--to", day(-1))["version"])
    assert not run_night(watched, 2)["alert"]


def test_unreadable_outcomes_after_a_refit_resolve_nothing(watched):
    watched.configure(outcomes={"matures_after_days": 2})
    run_night(watched, 0, change=lambda frame: frame.with_columns(label=1 - pl.col("label")))
    assert run_night(watched, 2)["alert"]
    watched.ok("promote", watched.ok("fit", "--to", day(-1), "--tolerance", 0.01)["version"])
    still_open = {incident["id"] for incident in watched.ok("status")["incidents"]}
    assert len(still_open) == 3, "one for each group, whose labels were all reversed"
    watched.write(f"scores/{day(3)}.parquet", watched.night(3, 3000).with_columns(label=pl.col("id") % 3))
    watched.apply(3)
    assert watched.ok("monitor", "--date", day(3), status=2)["error"]["code"] == "bad_label"
    assert {incident["id"] for incident in watched.ok("status")["incidents"]} == still_open


def test_a_long_message_is_cut_to_what_the_service_takes(webhook, monkeypatch):
    monkeypatch.setattr(type(apprise.Apprise.instantiate(webhook.url)), "body_maxlen", 200)
    text = "@all x@everyone " + "word " * 100
    assert send(webhook.url, "title", text, "warning") is None
    [cut] = webhook.received
    assert 150 < len(cut["message"]) <= 200 and not re.search(r"@\w", cut["message"])
    assert send(f"{webhook.url}?overflow=split", "title", text, "warning") is None
    assert sum(part["message"].count("word") for part in webhook.received[1:]) == 100


def test_an_incident_that_gets_much_worse_is_told_again_everywhere_alike(watched, webhook):
    watched.configure(monitor={"notify": [webhook.url]}, outcomes={"matures_after_days": 90})
    for offset, shift in enumerate((-0.5, -0.5, -0.5, -4, -4)):
        result = run_night(watched, offset, 20_000, shift={"Cedar": shift})
        assert len(webhook.received) == (1 if offset < 3 else 2)
        if offset == 3:
            [incident] = watched.ok("status")["incidents"]
            assert webhook.received[1]["message"].startswith(f"WORSE. {incident['message']}\n\nTPR is the share")
            assert "TPR is the share accepted among" in watched.run("status").out
            assert incident["message"] in watched.run("status").out and [incident] == result["incidents"]
    assert re.match(r"WORSE. Cedar: 0.\d% were accepted where 55.7% is usual", webhook.received[1]["message"])
    assert (incident["severity"], incident["since"]) == ("high", str(day(0)))


def test_a_new_kind_of_harm_is_told(watched, webhook):
    watched.configure(monitor={"notify": [webhook.url]}, outcomes={"matures_after_days": 1})
    for offset in range(3):
        run_night(watched, offset, 20_000, shift={"Cedar": -0.8})
    first, second = (message["message"] for message in webhook.received)
    assert "Projection" in first and "the TPR is" in second and second.startswith("NEW HARM.")


def test_removing_one_target_loses_no_message_of_another(watched, webhook):
    working, down = f"{webhook.url}/working", "json://127.0.0.1:${PORT}/down"
    with pytest.MonkeyPatch.context() as patch:
        watched.configure(monitor={"notify": [working, down]})
        assert run_night(watched, 0, **DRIFT)["delivery"]["waiting"] == 1
        patch.setenv("PORT", str(webhook.server_port))
        assert monitor(watched.configure(monitor={"notify": [down]}), 0)["delivery"]["waiting"] == 0
    assert [message["path"] for message in webhook.received] == ["/hunter2/working", "/down"]


def test_a_second_monitor_leaves_the_message_to_the_one_that_is_sending(watched, webhook):
    watched.configure(monitor={"notify": [f"{webhook.url}?rto=60"]}).night(0, 3000, **DRIFT)
    watched.apply(0)
    others = []
    webhook.on_request = lambda: others.append(watched.start("monitor", "--date", day(0)).communicate()[0])
    assert monitor(watched, 0)["delivery"]["sent"] == 1
    assert len(webhook.received) == 1 and json.loads(others[0])["delivery"]["sent"] == 0


def test_a_message_whose_sender_was_killed_is_sent_by_the_next_run(watched, webhook):
    watched.configure(monitor={"notify": [webhook.url]}).night(0, 3000, **DRIFT)
    watched.apply(0)
    webhook.up, webhook.on_request = False, lambda: sender.kill()
    (sender := watched.start("monitor", "--date", day(0))).communicate()
    webhook.up, webhook.on_request = True, lambda: None
    assert monitor(watched, 0)["delivery"] == {"sent": 1, "waiting": 0, "failures": []}


@pytest.fixture
def paged(watched, webhook, monkeypatch):
    """Two incidents open on one night, and end on different ones. The services' addresses are the test's server."""
    for lookup in (PAGERDUTY_API_LOOKUP, OPSGENIE_API_LOOKUP):
        for region in lookup:
            monkeypatch.setitem(lookup, region, f"http://127.0.0.1:{webhook.server_port}/alerts")

    def run(target):
        watched.configure(monitor={"notify": [target]})
        for offset, shift in enumerate(({"Cedar": -2, "Birch": -1}, {"Birch": -1}, {})):
            run_night(watched, offset, shift=shift)
        return webhook.received

    return run


def test_pagerduty_gets_each_incident_and_its_resolve(paged):
    events = paged("pagerduty://integration@apikey")
    assert [event["event_action"] for event in events] == ["trigger", "trigger", "resolve", "resolve"]
    keys = [event["dedup_key"] for event in events]
    assert keys[:2] == keys[2:] and keys[0] != keys[1]
    assert events[0]["payload"]["severity"] == "critical" and "Cedar" in events[0]["payload"]["summary"]


def test_opsgenie_closes_each_alert_by_its_alias(paged):
    *opened, first, second = paged("opsgenie://apikey")
    assert [first["path"], second["path"]] == [f"/alerts/{each['alias']}/close?identifierType=alias" for each in opened]


@pytest.mark.parametrize("shifts", [[-3, -3, *[-0.6] * 9, -3], [2, 2, -1.5]], ids=["returns", "turns round"])
def test_a_harm_that_returns_or_turns_round_is_told(watched, webhook, shifts):
    watched.configure(monitor={"notify": [webhook.url]})
    told = []
    for offset, shift in enumerate(shifts):
        assert run_night(watched, offset, 6000, shift={"Cedar": shift})["alert"]
        told.append(len(webhook.received))
    assert told == [1] * (len(shifts) - 1) + [2]


def test_an_incident_of_a_withdrawn_night_is_resolved_for_those_who_heard_of_it(watched, webhook):
    run_night(watched.configure(monitor={"notify": [webhook.url]}), 0, **DRIFT)
    watched.ok("withdraw", "--date", day(0), "--reason", "wrong scores")
    assert not run_night(watched, 1)["alert"]
    assert [message["type"] for message in webhook.received] == ["warning", "success"]
