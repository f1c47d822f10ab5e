"""A project's jobs as Airflow DAGs. `factory` builds them."""
