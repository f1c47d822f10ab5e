#!/bin/sh
# Runs an Airflow command. Airflow's simple login reads its password from a file, so write that first.
set -eu
if [ -n "${ADMIN_PASSWORD:-}" ]; then
    export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE="$AIRFLOW_HOME/passwords.json"
    (
        umask 077
        python -c 'import json, os; print(json.dumps({"admin": os.environ["ADMIN_PASSWORD"]}))' \
            > "$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
    )
    unset ADMIN_PASSWORD
fi
exec airflow "$@"
