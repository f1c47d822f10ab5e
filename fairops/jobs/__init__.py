"""A file or a package for each verb. The CLI, the Python API and Airflow all call these."""
