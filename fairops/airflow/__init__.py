"""The jobs as Airflow DAGs."""
