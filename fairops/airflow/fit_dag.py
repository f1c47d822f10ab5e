"""The fit DAG: aggregate, fit, report, a person's approval, promote."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from fairops.airflow.approval import Answer, Question, ask_approval
from fairops.airflow.business_date import find_business_date, read_requested_date
from fairops.airflow.deployment import Deployment, build_date_param, get_current_run, log, subtract_days
from fairops.config.load import override_settings
from fairops.config.settings import Config, FitSettings

if TYPE_CHECKING:
    from fairops.jobs.fit.staged import StagedCounts


def build_fit_dag(project: Deployment) -> DAG:
    """Return the project's fit DAG."""
    params = {
        "date": build_date_param("Use what was known on this date. Default: the day of the run."),
        "first": build_date_param("The first date of the scores to fit on."),
        "last": build_date_param("The last date of the scores to fit on."),
        "settings": Param({}, type=["null", "object"], description='Keys of [fit], such as {"tolerance": 0.02}.'),
    }
    schedule = project.build_timetable(project.options.fit_schedule)
    with project.build_dag(
        "fit", "Fit a version, and promote it once approved.", schedule=schedule, params=params
    ) as dag:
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
    return override_settings(config.fit, (get_current_run().conf or {}).get("settings") or {})


def _aggregate(project: Deployment) -> "StagedCounts":
    """Count the scores of the dates that this run asks for, and leave the counts in the store for the next task."""
    from fairops.jobs.fit.staged import stage_counts
    from fairops.warehouse.sources.request import Window

    with project.open_job() as context:
        run = get_current_run()
        day = find_business_date(run, context.config.timezone)
        first = read_requested_date(run, "first") or subtract_days(day, project.options.fit_days)
        return stage_counts(
            context, Window(first, read_requested_date(run, "last")), day, _read_settings(context.config)
        )


def _fit(project: Deployment, counts: "StagedCounts") -> int:
    """Fit a version on the staged counts, and return its number."""
    from fairops.jobs.fit.staged import fit_staged

    with project.open_job() as context:
        fitted = fit_staged(context, counts, _read_settings(context.config))
    log.info("Version %s, %s.", fitted["version"], "which is new" if fitted["new"] else "which was fitted before")
    return fitted["version"]


def _report(project: Deployment, version: int) -> Question:
    """Write a version's report, and return what the approver is to be asked."""
    from fairops.jobs.promote import propose
    from fairops.jobs.report import write_version_page
    from fairops.jobs.versions import find_version_in_force

    with project.open_job() as context:
        proposal = propose(context, version)
        in_force = find_version_in_force(context)
        key = write_version_page(context, version)
        report, url = context.store.files.locate(key), project.publish(context, key)
    log.info("Report: %s", url or report)
    return {**proposal, "in_force": in_force, "report": report, "url": url}


def _promote(project: Deployment, proposal: Question, answer: Answer) -> dict[str, int | str | None]:
    """Promote or reject the version, as the approver answered. Fail if the answer was about another version."""
    from fairops.jobs.promote import promote_approved, reject

    answered = answer["proposal"]
    if answered["version"] != proposal["version"]:
        raise AirflowFailException(
            f"The answer was about version {answered['version']}, and the fit has since made version "
            f"{proposal['version']}. Nothing is promoted. Clear the approve task to ask again."
        )
    if not answer["approved"]:
        with project.open_job() as context:
            reason = answer["reason"] or f"Rejected in Airflow, run {get_current_run().run_id}"
            reject(context, answered["version"], reason, answer["by"])
        raise AirflowSkipException(f"{answer['by']} rejected version {answered['version']}.")
    reason = answer["reason"] or f"Approved in Airflow, run {get_current_run().run_id}"
    with project.open_job() as context:
        promotion = promote_approved(context, answered, answer["by"], reason, answer["allow_trivial"])
    log.info("Version %s is in force from %s.", promotion["version"], promotion["effective"] or "the start")
    return {"version": promotion["version"], "effective": promotion["effective"]}
