"""`fairops demo` takes a simulated lender from its first fit to its first alert.

Every figure that it tells is read back from the project.
"""

import datetime as dt
import shlex
import shutil
import sysconfig
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from textwrap import fill

from fairops.api.project import Project
from fairops.demo.airflow.home import airflow_is_installed, find_free_port
from fairops.demo.lender import DRIFT_POINTS, DRIFTING_COMMUNITY, MATURES_AFTER_DAYS, NIGHTLY_ROWS, NIGHTS, Lender
from fairops.demo.project_folder import create_demo_folder
from fairops.demo.runners import DirectRunner, build_home, start_dag_runner
from fairops.results.monitoring import IncidentInfo
from fairops.results.setup import DemoResult

Say = Callable[[str], None]
_WIDTH = 100


def run_demo(folder: Path, airflow: bool = True, say: Say | None = None, show_sql: Say | None = None) -> DemoResult:
    """Run the demo in a folder, telling each step through `say`, and return what happened.

    The last night is yesterday, so that the project left behind is up to date.
    """
    folder = folder.absolute()
    tell = say or (lambda line: None)
    with_dags = airflow and airflow_is_installed()
    with create_demo_folder(folder, dt.datetime.now(dt.UTC).date() - dt.timedelta(NIGHTS)) as lender:
        project = Project(folder / "fairops.toml", show_sql=show_sql)
        tell("A SIMULATED lender. No row describes a real person, and no alert is sent anywhere.")
        tell(_describe_runner(airflow, with_dags))
        with (
            start_dag_runner(build_home(folder, find_free_port()), project)
            if with_dags
            else nullcontext(DirectRunner(project)) as runner
        ):
            version = _fit_first_version(lender, runner, tell)
            _run_nights(lender, runner, tell)
        incidents = _tell_incidents(lender, project, tell)
        report = project.audit(first=lender.nights[0], last=lender.nights[-1])["report"]
        project.report(version)
        index = project.report()["index"]
    tell(f"\nThe project at a glance, with links to its pages: {index}")
    _tell_next_steps(folder, report, lender.nights[-1], tell)
    return {
        "simulated": True,
        "config": str(project.config),
        "airflow": with_dags,
        "dag_runs": runner.dag_runs,
        "version": version,
        "nights": [str(day) for day in lender.nights],
        "planted_drift": {"group": {"community": DRIFTING_COMMUNITY}, "from": str(lender.drifts_from)},
        "incidents": incidents,
        "report": report,
    }


def _describe_runner(wanted: bool, with_dags: bool) -> str:
    """Return a sentence that says whether the jobs run as DAGs, and if not, why."""
    if with_dags:
        return "The fit and the last night run as Airflow DAGs, in an Airflow home of the demo's own."
    why = 'Airflow is not installed (from a checkout: pip install ".[airflow]")' if wanted else "Airflow is left out"
    return f"{why}, so the jobs run without their DAGs."


def _fit_first_version(lender: Lender, runner: DirectRunner, tell: Say) -> int:
    """Write the history, fit and promote a version, tell what it changes, and return its number."""
    tell(f"\n1. History: {lender.write_history():,} applications, each with a score and whether it was repaid.")
    runner.fit_and_promote(lender.first_night)
    promotion = runner.project.versions()["promotions"][-1]
    version = runner.project.show(promotion["version"])
    tell("\n2. Fit. Accepted share of those who would repay (TPR), and of those who would not (FPR):")
    tell(f"   {'':8}{'one cut-off':>18}{'equalized odds':>20}")
    tell(f"   {'':8}{'TPR':>10}{'FPR':>8}{'TPR':>12}{'FPR':>8}")
    for group in version["groups"]:
        change = group["change_from_single_threshold"]
        # The rates under one threshold for everyone.
        tpr = (group["tpr"] or 0) - change["tpr"]
        fpr = (group["fpr"] or 0) - change["fpr"]
        tell(f"   {group['group']['community']:8}{tpr:10.1%}{fpr:8.1%}{group['tpr']:12.1%}{group['fpr']:8.1%}")
    tell(
        f"   Loss per person goes from {version['single_threshold_loss']:.3f} to {version['expected_loss']:.3f}. "
        f"A coin decides for {version['randomized_share']:.1%} of people."
    )
    tell(f"\n3. Promotion: version {promotion['version']}, approved by the demo as {promotion['by']}.")
    _tell_dag_runs(runner, tell, "fit")
    return promotion["version"]


def _run_nights(lender: Lender, runner: DirectRunner, tell: Say) -> None:
    """Write, decide and monitor each night, with a line of status each week. Only the last goes through `runner`."""
    tell(f"\n4. {NIGHTS} nights of {NIGHTLY_ROWS:,} applications. Outcomes take up to {MATURES_AFTER_DAYS} days.")
    directly = DirectRunner(runner.project)
    for count, day in enumerate(lender.nights, start=1):
        if day == lender.drifts_from:
            tell(
                f"   {day}: drift is planted. "
                f"An upstream change takes {DRIFT_POINTS} points off {DRIFTING_COMMUNITY}'s scores."
            )
        lender.write_day(day)
        tonights_runner = runner if count == NIGHTS else directly
        tonights_runner.run_night(day)
        if count % 7 == 0:
            status = runner.project.status(as_of=day)
            night = status["last_night"]
            assert night is not None and night["accepted"] is not None  # it was published just now
            tell(
                f"   {day}: {night['accepted'] / night['rows']:.1%} accepted, "
                f"{lender.count_known_outcomes(day):,} outcomes so far, open incidents: {len(status['incidents'])}."
            )
    _tell_dag_runs(runner, tell, "nightly", "monitor")


def _tell_incidents(lender: Lender, project: Project, tell: Say) -> list[IncidentInfo]:
    """Tell and return the incidents that are open after the last night."""
    incidents = project.status(as_of=lender.nights[-1])["incidents"]
    tell("\n5. The alert." if incidents else "\n5. No alert is open.")
    for incident in incidents:
        tell(fill(incident["message"], _WIDTH, initial_indent="   ", subsequent_indent="   "))
    return incidents


def _tell_dag_runs(runner: DirectRunner, tell: Say, *verbs: str) -> None:
    """Tell the task states of those DAGs that have run and whose ids end in one of the verbs."""
    for dag_id, states in runner.dag_runs.items():
        if dag_id.endswith(verbs):
            tell(f"   DAG {dag_id}: {', '.join(f'{task} {state}' for task, state in states.items())}.")


def _tell_next_steps(folder: Path, report: str, last_night: dt.date, tell: Say) -> None:
    """Tell where the report is, and which commands to try next."""
    tell(f"The audit report: {report}")
    tell(f"\nThe project is yours to explore:\n   cd {shlex.quote(str(folder))}")
    if not shutil.which("fairops"):
        tell(f'   export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"')
    for command in ("status", "show 1", "compare", f"monitor --date {last_night}"):
        tell(f"   fairops {command}")
