"""The work behind each command, in a file or a package of its own. The CLI, the Python API and Airflow call these."""
