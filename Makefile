PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEMO ?= fairops-demo
PORT ?= 8080
# The workers fill the cores, where idle BLAS threads would spin. Without bytecode, each process compiles fairops again.
PYTEST := OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q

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
	$(PYTEST) -n auto --dist worksteal -m "not integration"

# tests/conftest.py puts the tests in groups, and the groups in order.
integration: install
	$(PYTEST) -n 2 --dist loadgroup --no-loadscope-reorder -m integration

bench: install
	$(BIN)/python -m benchmarks.against_peers

# Writes fairops/schemas/*.json from the types of the results and settings.
schemas: install
	$(BIN)/python -m fairops.schemas

# Pins what is installed now. Run it after changing pyproject.toml and testing the result.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude fairops --exclude pip --exclude uv --exclude setuptools > constraints.txt
