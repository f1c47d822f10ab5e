"""One file per verb. The CLI, the Python API and Airflow all call these."""
