# Airflow with fairops. Build from the top of the repository: docker build --file docker/Dockerfile .
FROM python:3.11.13-slim-bookworm AS build
WORKDIR /sources
COPY README.md constraints.txt pyproject.toml ./
COPY fairops fairops
COPY sql sql
COPY docker/install.sh docker/requirements.txt docker/
RUN sh docker/install.sh /opt/venv

FROM python:3.11.13-slim-bookworm
# The home belongs to group 0, so that compose can run as whichever user owns the projects.
RUN useradd --uid 50000 --gid 0 --home-dir /opt/airflow --no-create-home airflow \
    && install --directory --owner airflow --group 0 --mode 775 /opt/airflow /opt/airflow/logs
COPY --from=build /opt/venv /opt/venv
COPY dags /opt/fairops/dags
COPY docker/entrypoint.sh /opt/fairops/
# The brackets make a glob of the first path, so that it may be absent.
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/opt/airflow \
    USER=airflow \
    AIRFLOW_HOME=/opt/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/fairops/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=False \
    FAIROPS_PROJECTS=/projects/fairops.tom[l]:/projects/*/fairops.toml \
    DO_NOT_TRACK=1
USER 50000
WORKDIR /opt/airflow
ENTRYPOINT ["sh", "/opt/fairops/entrypoint.sh"]
CMD ["api-server"]
