"""The fit DAG: aggregate, fit, report, a person's approval, promote."""

from typing import Any

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from fairops.airflow.approval import ask_approval
from fairops.airflow.business_date import asked_date, business_date
from fairops.airflow.deployment import Deployment, date_param, days_before, log, this_run
from fairops.values import Result


def fit_dag(project: Deployment) -> DAG:
    params = {
        "date": date_param("Use what was known on this date. Default: the day of the run."),
        "first": date_param("The first date of the scores to fit on."),
        "last": date_param("The last date of the scores to fit on."),
        "settings": Param({}, type=["null", "object"], description='Keys of [fit], such as {"tolerance": 0.02}.'),
    }
    schedule = project.cron(project.options.fit_schedule)
    with project.dag("fit", "Fit a version, and promote it once approved.", schedule=schedule, params=params) as dag:

        @task
        def aggregate() -> Result:
            return _aggregate(project)

        @task
        def fit(counts: Any) -> int:
            return _fit(project, counts)

        @task
        def report(version: Any) -> Result:
            return _report(project, version)

        @task
        def approve(proposal: Any) -> Result:
            return ask_approval(project, proposal)

        @task
        def promote(proposal: Any, answer: Any) -> Result:
            return _promote(project, proposal, answer)

        proposal = report(fit(aggregate()))
        promote(proposal, approve(proposal))
    return dag


def _flags() -> Result:
    return (this_run().conf or {}).get("settings") or {}


def _aggregate(project: Deployment) -> Result:
    from fairops.jobs.fit.staged import stage_counts
    from fairops.warehouse.sources.request import Window

    with project.job() as context:
        run = this_run()
        day = business_date(run, context.config.timezone)
        first = asked_date(run, "first") or days_before(day, project.options.fit_days)
        return stage_counts(context, Window(first, asked_date(run, "last")), day, _flags())


def _fit(project: Deployment, counts: Result) -> int:
    from fairops.jobs.fit.staged import fit_staged

    with project.job() as context:
        fitted = fit_staged(context, counts, _flags())
    log.info("Version %s, %s.", fitted["version"], "which is new" if fitted["new"] else "which was fitted before")
    return int(fitted["version"])


def _report(project: Deployment, version: int) -> Result:
    from fairops.jobs.proposal import propose
    from fairops.jobs.report import report

    with project.job() as context:
        return propose(context, version) | report(context, version)


def _promote(project: Deployment, proposal: Result, answer: Result) -> Result:
    from fairops.jobs.promote import reject
    from fairops.jobs.proposal import promote_approved

    shown = answer["proposal"]
    if shown["version"] != proposal["version"]:
        raise AirflowFailException(
            f"The answer was about version {shown['version']}, and the fit has since made version "
            f"{proposal['version']}. Nothing is promoted. Clear the approve task to ask again."
        )
    if not answer["approved"]:
        with project.job() as context:
            reason = answer["reason"] or f"Rejected in Airflow, run {this_run().run_id}"
            reject(context, shown["version"], reason, answer["by"])
        raise AirflowSkipException(f"{answer['by']} rejected version {shown['version']}.")
    reason = answer["reason"] or f"Approved in Airflow, run {this_run().run_id}"
    with project.job() as context:
        promotion = promote_approved(context, shown, answer["by"], reason, answer["allow_trivial"])
    log.info("Version %s is in force from %s.", promotion["version"], promotion["effective"] or "the start")
    return {key: promotion[key] for key in ("version", "effective")}
