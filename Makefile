PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEMO ?= fairops-demo
PORT ?= 8080

.PHONY: install demo airflow test lint unit integration bench schemas constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/fairops demo "$(DEMO)"

# With exec, a signal that make passes on reaches the process that stops the servers.
airflow: install
	exec $(BIN)/python -m fairops.demo.serve "$(DEMO)" --port $(PORT)

test: lint unit integration

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

unit: install
	$(BIN)/pytest -q -n auto -m "not integration"

integration: install
	$(BIN)/pytest -q -n 2 --dist loadfile -m integration

bench: install
	$(BIN)/python -m benchmarks.against_peers

# Writes fairops/schemas/*.json from the types of the results and settings.
schemas: install
	$(BIN)/python -m fairops.schemas

# Pins what is installed now. Run it after changing pyproject.toml and testing the result.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude fairops --exclude pip --exclude uv --exclude setuptools > constraints.txt
