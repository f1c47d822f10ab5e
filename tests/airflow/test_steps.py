"""The jobs that exist because a DAG's tasks are apart in time and place."""

import json
from types import SimpleNamespace

import pytest

from fairops import Refused, TryLater
from fairops.config.settings import FitSettings
from fairops.jobs.apply.waiting import require_batch
from fairops.jobs.context import open_context
from fairops.jobs.fit.staged import fit_staged, stage_counts
from fairops.jobs.promote import promote_approved, propose
from fairops.warehouse.sources.request import Window
from tests.support import day, people


def step(site, job, *arguments):
    """With a context of its own, and a result that has been through JSON."""
    with open_context(site.config) as context:
        return json.loads(json.dumps(job(context, *arguments)))


def test_a_staged_fit_is_the_same_version_and_leaves_no_spare_counts(live):
    reference = step(live, stage_counts, Window(), None, FitSettings())
    fitted = step(live, fit_staged, reference, FitSettings())
    assert (fitted["version"], fitted["new"]) == (1, False)
    assert len(list((live.store / "restricted" / "counts").iterdir())) == 1
    with pytest.raises(Refused, match="from its aggregate step"):
        step(live, fit_staged, reference, FitSettings())


def test_a_retried_fit_keeps_its_counts(live):
    settings = FitSettings(tolerance=0.05)
    reference = step(live, stage_counts, Window(), None, settings)
    assert [step(live, fit_staged, reference, settings)["version"] for _ in range(2)] == [2, 2]
    assert live.ok("verify")["problems"] == []


def test_counts_are_not_fitted_under_another_meaning(live):
    reference = step(live, stage_counts, Window(), None, FitSettings())
    live.configure(scores={"higher_is_better": False})
    with pytest.raises(Refused, match="configuration changed"):
        step(live, fit_staged, reference, FitSettings())


def test_an_approval_survives_a_retry_but_not_a_rollback(live):
    proposal = step(live, propose, live.ok("fit", "--tolerance", 0.05)["version"])
    approval = proposal, "approver", "better", False
    assert [step(live, promote_approved, *approval)["changed"] for _ in range(2)] == [True, False]
    live.ok("rollback")
    with pytest.raises(Refused, match="after version 2 was put up"):
        step(live, promote_approved, *approval)
    assert live.ok("versions")["in_force"] == 1


def test_an_undated_source_is_waited_for_until_it_is_refreshed(live):
    live.configure(scores={"date": None}, batches={"source": "tonight.parquet"})
    with pytest.raises(TryLater, match="has not arrived"):
        step(live, require_batch, day(0))
    live.write("tonight.parquet", people(100, seed=1).drop("day"))
    live.apply(0)
    step(live, require_batch, day(0))
    with pytest.raises(TryLater, match="still holds"):
        step(live, require_batch, day(1))
    live.write("tonight.parquet", people(100, seed=2).drop("day"))
    step(live, require_batch, day(1))


@pytest.mark.integration
def test_a_refused_date_leaves_no_later_event_unmonitored(live, monkeypatch):
    from fairops.airflow import monitor_dag as dag  # not at the top: it loads Airflow

    for offset in (0, 1):
        live.night(offset)
        live.apply(offset)
    live.ok("purge", "--before", day(1))
    events = [SimpleNamespace(extra={"date": str(day(offset))}) for offset in (0, 1)]
    monkeypatch.setattr(dag, "get_current_run", lambda: SimpleNamespace(consumed_asset_events=events))
    with pytest.raises(Refused, match="were purged"):
        dag._monitor(SimpleNamespace(open_job=lambda: open_context(live.config)))
    assert live.ok("status")["last_monitored"] == str(day(1))
