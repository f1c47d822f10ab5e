"""Airflow DAGs for each fairops.toml: fit, nightly, monitor and audit.

FAIROPS_PROJECTS holds their paths or globs, separated as in PATH. Without it, projects are the folders beside
this file. Options such as `connections` and `batch_deadline` go in the call below: see docs/airflow.md.
"""

import glob
import os
from pathlib import Path

from fairops.airflow.factory import dags_of_all

beside_this_file = f"{glob.escape(str(Path(__file__).parent))}/*/fairops.toml"

globals().update(dags_of_all(os.environ.get("FAIROPS_PROJECTS") or beside_this_file))
