"""Write the .env that compose.yaml needs, with random secrets. Usage: python3 docker/make_env.py PROJECTS"""

import argparse
import base64
import os
import secrets
import sys
from pathlib import Path


def generate_variables(projects: Path) -> dict[str, object]:
    """Return the variables of the .env file, with new random secrets."""
    return {
        "PROJECTS": projects,
        # The owner of the projects, so that the containers may write their stores. Never root.
        "AIRFLOW_UID": projects.stat().st_uid or 50000,
        **{name: secrets.token_hex(16) for name in ("ADMIN_PASSWORD", "POSTGRES_PASSWORD")},
        **{name: secrets.token_hex(32) for name in ("API_SECRET_KEY", "JWT_SECRET")},
        "FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
    }


def main() -> None:
    """Write the .env file so that only its owner can read it, and never replace one that exists."""
    parser = argparse.ArgumentParser(description="Write docker/.env with random secrets.")
    parser.add_argument("projects", type=Path, help="A project's folder, or a folder of them.")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name(".env"))
    arguments = parser.parse_args()
    if not arguments.projects.is_dir() or "'" in str(arguments.projects.resolve()):
        parser.error(f"{arguments.projects} must be a folder, with no ' in its path")
    values = generate_variables(arguments.projects.resolve()) | {"ENV_FILE": arguments.output.resolve()}
    lines = [f"{name}='{value}'\n" for name, value in values.items()]
    os.umask(0o077)
    try:
        with arguments.output.open("x") as file:
            file.writelines(lines)
    except FileExistsError:
        sys.exit(f"{arguments.output} exists, and Airflow's database depends on its secrets. Edit it instead.")
    print(f"Wrote {arguments.output}. Log in as admin, with its ADMIN_PASSWORD.")


if __name__ == "__main__":
    main()
