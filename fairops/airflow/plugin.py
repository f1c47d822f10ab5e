"""The Airflow plugin that serves projects' pages. Airflow finds it by the entry point in pyproject.toml."""

from typing import Any

from airflow.sdk.plugins_manager import AirflowPlugin

from fairops.airflow.pages import URL_PREFIX


class FairopsPlugin(AirflowPlugin):
    """The pages under /fairops, and a tab with a project's index on each of its DAGs."""

    name = "fairops"
    external_views = [  # noqa: RUF012 (Airflow declares it so)
        {
            "name": "fairops",
            "href": f"{URL_PREFIX}/of-dag/{{DAG_ID}}",
            "destination": "dag",
            "url_route": "fairops",
            "applies_to": {"dag.tags.name": ["fairops"]},
        }
    ]

    @property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """The server of the pages. Every task loads every plugin, so it is imported only when it is asked for."""
        from fairops.airflow.page_server import app

        return [{"name": "fairops", "app": app, "url_prefix": f"/{URL_PREFIX}"}]
