"""From fairops.toml to its DAGs. Parsing reads that file and nothing else."""

import glob
import os
from pathlib import Path
from typing import Unpack

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from fairops.airflow.audit import audit_dag
from fairops.airflow.deployment import Deployment, identifier
from fairops.airflow.fit import fit_dag
from fairops.airflow.monitor import monitor_dag
from fairops.airflow.nightly import nightly_dag
from fairops.airflow.options import DagKeywords, DagOptions
from fairops.config.load import load, validated
from fairops.errors import Refused
from fairops.values import digest_of


def project_dags(config: str | Path, **options: Unpack[DagKeywords]) -> dict[str, DAG]:
    """One project's DAGs by their ids. `options` are the fields of `DagOptions`."""
    return _dags(Deployment(Path(config).absolute(), load(config), _checked(options)))


def dags_of_all(patterns: str, **options: Unpack[DagKeywords]) -> dict[str, DAG]:
    """The DAGs of every fairops.toml that these paths or globs name, separated as in PATH."""
    checked = _checked(options)
    dags: dict[str, DAG] = {}
    owners: dict[str, Path] = {}
    for path in _matching(patterns):
        try:
            project = Deployment(path, load(path), checked)
            if (owner := owners.setdefault(project.name, path)) != path:
                raise Refused("bad_config", f"Its DAGs would have the ids of {owner}.", "Give it another name.")
            dags |= _dags(project)
        except Refused as refusal:
            dags |= _broken(path, refusal, checked)
    return dags


def _checked(options: DagKeywords) -> DagOptions:
    try:
        return validated(DagOptions, options, where="DAG option ")
    except Refused as refusal:
        raise Refused("bad_arguments", refusal.message, "Correct the DAG file. docs/airflow.md lists them.") from None


def _matching(patterns: str) -> list[Path]:
    """A plain path counts even when it is missing, so that its loss shows."""
    found: list[str] = []
    for pattern in filter(None, patterns.split(os.pathsep)):
        is_plain = Path(pattern).is_file() or not glob.has_magic(pattern)
        found += [pattern] if is_plain else sorted(glob.glob(pattern))  # noqa: PTH207 (Path.glob takes no absolute one)
    if not found:
        raise Refused("no_config", f"No fairops.toml matches {patterns}.", "Set FAIROPS_PROJECTS to its path.")
    return list(dict.fromkeys(Path(path).absolute() for path in found))


def _dags(project: Deployment) -> dict[str, DAG]:
    config = project.config
    can_fit = bool(config.outcomes and (config.scores.score or config.scores.prediction))
    has_nights = project.decides or bool(config.scores.decision and config.monitor.reference_from)
    dags = [fit_dag(project)] if can_fit else []
    if has_nights:
        dags += [nightly_dag(project), monitor_dag(project)]
    dags.append(audit_dag(project))
    return {dag.dag_id: dag for dag in dags}


def _broken(path: Path, refusal: Refused, options: DagOptions) -> dict[str, DAG]:
    """Raising would take every other project's DAGs away too. This one goes red each hour in their place."""
    problem = f"{path}: {refusal}"
    with DAG(
        f"{identifier(path.parent.name)}_{digest_of(str(path))[:6]}_broken",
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
