"""Builds a project's DAGs from its fairops.toml. Parsing reads that file and nothing else."""

import glob
import os
from pathlib import Path
from typing import Unpack

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from fairops.airflow.audit_dag import build_audit_dag
from fairops.airflow.deployment import Deployment, build_dag_prefix
from fairops.airflow.fit_dag import build_fit_dag
from fairops.airflow.monitor_dag import build_monitor_dag
from fairops.airflow.nightly_dag import build_nightly_dag
from fairops.airflow.options import DagKeywords, DagOptions
from fairops.config.load import load, validate_settings
from fairops.errors import Refused
from fairops.values import compute_digest


def project_dags(config: str | Path, **options: Unpack[DagKeywords]) -> dict[str, DAG]:
    """Return one project's DAGs by their ids. `options` are the fields of `DagOptions`."""
    return _build_dags(Deployment(Path(config).absolute(), load(config), _check_options(options)))


def dags_of_all(patterns: str, **options: Unpack[DagKeywords]) -> dict[str, DAG]:
    """Return the DAGs of every fairops.toml that these paths or globs name, separated as in PATH.

    A project whose configuration is refused gets one failing DAG in place of its own.
    """
    checked = _check_options(options)
    dags: dict[str, DAG] = {}
    owners: dict[str, Path] = {}
    for path in _find_configs(patterns):
        try:
            project = Deployment(path, load(path), checked)
            owner = owners.setdefault(project.name, path)
            if owner != path:
                raise Refused("bad_config", f"Its DAGs would have the ids of {owner}.", "Give it another name.")
            dags |= _build_dags(project)
        except Refused as refusal:
            dags |= _build_failing_dag(path, refusal, checked)
    return dags


def _check_options(options: DagKeywords) -> DagOptions:
    """Return the keywords of a DAG file as checked options, or refuse them."""
    try:
        return validate_settings(DagOptions, options, where="DAG option ")
    except Refused as refusal:
        raise Refused("bad_arguments", refusal.message, "Correct the DAG file. docs/airflow.md lists them.") from None


def _find_configs(patterns: str) -> list[Path]:
    """Return the distinct files that the patterns name. A plain path counts even if missing, so that its loss shows."""
    found: list[str] = []
    for pattern in patterns.split(os.pathsep):
        if not pattern:
            continue
        if Path(pattern).is_file() or not glob.has_magic(pattern):
            found.append(pattern)
        else:
            found += sorted(glob.glob(pattern))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not found:
        raise Refused("no_config", f"No fairops.toml matches {patterns}.", "Set FAIROPS_PROJECTS to its path.")
    return list(dict.fromkeys(Path(path).absolute() for path in found))


def _build_dags(project: Deployment) -> dict[str, DAG]:
    """Return by id the DAGs for which the project's configuration has what they need."""
    config = project.config
    can_fit = bool(config.outcomes and (config.scores.score or config.scores.prediction))
    has_nights = project.decides or bool(config.scores.decision and config.monitor.reference_from)
    dags = [build_fit_dag(project)] if can_fit else []
    if has_nights:
        dags += [build_nightly_dag(project), build_monitor_dag(project)]
    dags.append(build_audit_dag(project))
    return {dag.dag_id: dag for dag in dags}


def _build_failing_dag(path: Path, refusal: Refused, options: DagOptions) -> dict[str, DAG]:
    """Return a DAG that fails each hour with the reason why a project's own DAGs could not be built.

    Raising would take every other project's DAGs away too.
    """
    problem = f"{path}: {refusal}"
    with DAG(
        f"{build_dag_prefix(path.parent.name)}_{compute_digest(str(path))[:6]}_broken",
        description=problem,
        schedule="@hourly",
        catchup=False,
        is_paused_upon_creation=False,
        tags={"fairops"},
        default_args=options.default_args,
    ) as dag:

        @task
        def read_configuration() -> None:
            raise AirflowFailException(problem)

        read_configuration()
    return {dag.dag_id: dag}
