"""A project's jobs as Airflow DAGs. `factory` builds them; `local` runs a private Airflow without importing it."""
