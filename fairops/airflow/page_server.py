"""Serves the copies that pages.py makes, to those whom Airflow has logged in."""

from contextlib import closing
from urllib.parse import urlencode

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from fairops.airflow.pages import PROJECT_NAME, URL_PREFIX, find_dag_of_page, open_copies
from fairops.errors import FairopsError

_HEADERS = {
    # The pages share an origin with Airflow, so whatever a file holds, it may run nothing and load nothing.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-store",
}
_NOT_COPIED = (
    "This page is not here. A task copies a project's pages when it has changed something, so run one of its DAGs. If "
    "one has run, the workers and the API server do not share the copies: set AIRFLOW__FAIROPS__PAGES, on both, to a "
    "folder or a bucket that both can reach."
)

app = FastAPI(openapi_url=None)


@app.exception_handler(HTTPException)
def explain(request: Request, error: HTTPException) -> Response:
    """Return a refusal in plain words, or send someone who is not logged in to Airflow's login and back."""
    if error.status_code == 401 and "text/html" in request.headers.get("accept", ""):
        root = request.scope["root_path"].removesuffix(f"/{URL_PREFIX}")
        return RedirectResponse(f"{root}/api/v2/auth/login?{urlencode({'next': request.url.path})}")
    return PlainTextResponse(str(error.detail), error.status_code, _HEADERS)


@app.get("/of-dag/{dag_id}")
def find_index(dag_id: str, request: Request, user: GetUserDep) -> Response:
    """Return a redirection to the index of the project that a DAG belongs to."""
    project = dag_id.rpartition("_")[0]
    if not PROJECT_NAME.fullmatch(project):
        raise HTTPException(404, "This DAG belongs to no fairops project.")
    return RedirectResponse(f"{request.scope['root_path']}/{project}/index.html")


@app.get("/{project}/{key:path}")
def read_page(project: str, key: str, request: Request, user: GetUserDep) -> Response:
    """Return a page, if the user may read the logs of the DAG that it belongs to."""
    verb = find_dag_of_page(key)
    if verb is None or not PROJECT_NAME.fullmatch(project):
        raise HTTPException(404, "Only a project's index and its reports are served, and nothing under restricted/.")
    requires_access_dag("GET", DagAccessEntity.TASK_LOGS, f"{project}_{verb}")(request, user)
    try:
        with closing(open_copies(project)) as copies:
            page = copies.read(key)
    except (OSError, FairopsError):
        raise HTTPException(503, "The API server cannot read the copies. Check AIRFLOW__FAIROPS__PAGES.") from None
    if page is None:
        raise HTTPException(404, _NOT_COPIED)
    return HTMLResponse(page, headers=_HEADERS)
