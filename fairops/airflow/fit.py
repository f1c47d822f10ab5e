"""The fit DAG: aggregate, fit, report, a person's approval, promote."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from fairops.airflow.approval import Answer, Question, ask_approval
from fairops.airflow.business_date import asked_date, business_date
from fairops.airflow.deployment import Deployment, date_param, days_before, log, this_run
from fairops.config.load import overridden
from fairops.config.settings import Config, FitSettings

if TYPE_CHECKING:
    from fairops.jobs.fit.staged import StagedCounts


def fit_dag(project: Deployment) -> DAG:
    params = {
        "date": date_param("Use what was known on this date. Default: the day of the run."),
        "first": date_param("The first date of the scores to fit on."),
        "last": date_param("The last date of the scores to fit on."),
        "settings": Param({}, type=["null", "object"], description='Keys of [fit], such as {"tolerance": 0.02}.'),
    }
    schedule = project.cron(project.options.fit_schedule)
    with project.dag("fit", "Fit a version, and promote it once approved.", schedule=schedule, params=params) as dag:
        # Airflow spreads a dict over one XCom for each key, and passes a task's result on as a placeholder of any type.
        @task(multiple_outputs=True)
        def aggregate() -> "StagedCounts":
            return _aggregate(project)

        @task
        def fit(counts: Any) -> int:
            return _fit(project, counts)

        @task
        def report(version: Any) -> Question:
            return _report(project, version)

        @task
        def approve(proposal: Any) -> Answer:
            return ask_approval(project, proposal)

        @task
        def promote(proposal: Any, answer: Any) -> dict[str, int | str | None]:
            return _promote(project, proposal, answer)

        proposal = report(fit(aggregate()))
        promote(proposal, approve(proposal))
    return dag


def _read_settings(config: Config) -> FitSettings:
    """Return [fit], with the settings of this run laid over it."""
    return overridden(config.fit, (this_run().conf or {}).get("settings") or {})


def _aggregate(project: Deployment) -> "StagedCounts":
    from fairops.jobs.fit.staged import stage_counts
    from fairops.warehouse.sources.request import Window

    with project.job() as context:
        run = this_run()
        day = business_date(run, context.config.timezone)
        first = asked_date(run, "first") or days_before(day, project.options.fit_days)
        return stage_counts(context, Window(first, asked_date(run, "last")), day, _read_settings(context.config))


def _fit(project: Deployment, counts: "StagedCounts") -> int:
    from fairops.jobs.fit.staged import fit_staged

    with project.job() as context:
        fitted = fit_staged(context, counts, _read_settings(context.config))
    log.info("Version %s, %s.", fitted["version"], "which is new" if fitted["new"] else "which was fitted before")
    return fitted["version"]


def _report(project: Deployment, version: int) -> Question:
    from fairops.jobs.proposal import propose
    from fairops.jobs.report import report
    from fairops.jobs.versions import find_version_in_force

    with project.job() as context:
        proposal, in_force = propose(context, version), find_version_in_force(context)
        return {**proposal, "in_force": in_force, "report": report(context, version)["report"]}


def _promote(project: Deployment, proposal: Question, answer: Answer) -> dict[str, int | str | None]:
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
    return {"version": promotion["version"], "effective": promotion["effective"]}
