"""A private Airflow in one folder, on SQLite and 127.0.0.1: for the demo, `make airflow`, benchmarks and tests."""
