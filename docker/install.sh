#!/bin/sh
# The image's install steps, in a script so that they can also run without an engine.
# Usage, from the top of the sources: sh docker/install.sh VENV
set -eu
python3 -m venv "$1"
"$1/bin/python" -m pip install --quiet --constraint constraints.txt --requirement docker/requirements.txt ".[airflow,postgres,s3]"
"$1/bin/python" -m pip check
