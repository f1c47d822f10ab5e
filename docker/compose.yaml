# Airflow on PostgreSQL, with the DAGs of the projects in one folder.
#   python3 docker/make_env.py PROJECTS
#   docker compose --file docker/compose.yaml up --build
name: fairops

x-settings: &settings
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run docker/make_env.py}@postgres/airflow
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/make_env.py}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run docker/make_env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/make_env.py}
  AIRFLOW__METRICS__OTEL_ON: "False"
  AIRFLOW__METRICS__STATSD_ON: "False"
  AIRFLOW__TRACES__OTEL_ON: "False"

x-airflow: &airflow
  build:
    context: ..
    dockerfile: docker/Dockerfile
  user: "${AIRFLOW_UID:-50000}:0"
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  environment: *settings
  volumes: ["logs:/opt/airflow/logs"]
  depends_on:
    migrate:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:16.10-bookworm
    user: postgres
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_DB: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make_env.py}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that first makes the database answers on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 24

  migrate:
    <<: *airflow
    command: [db, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  # The only service that faces people, so it cannot see the projects.
  api-server:
    <<: *airflow
    command: [api-server]
    environment:
      <<: *settings
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run docker/make_env.py}
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]
      interval: 10s
      start_period: 2m

  # Tasks run here.
  scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs]
    # So that they see FAIROPS_SALT, and every other variable that a project reads.
    env_file: ["${ENV_FILE:-.env}"]
    volumes:
      - logs:/opt/airflow/logs
      - type: bind
        source: ${PROJECTS:?run docker/make_env.py}
        target: /projects
    depends_on:
      api-server:
        condition: service_healthy

  dag-processor:
    <<: *airflow
    command: [dag-processor]
    volumes:
      - logs:/opt/airflow/logs
      - type: bind
        source: ${PROJECTS:?run docker/make_env.py}
        target: /projects
        read_only: true

volumes:
  postgres:
  logs:
