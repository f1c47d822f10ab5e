PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint unit integration bench constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/fairops demo

test: lint unit integration

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: install
	$(BIN)/pytest -q -n auto -m "not integration"

integration: install
	$(BIN)/pytest -q -m integration

bench: install
	$(BIN)/python -m benchmarks.against_peers

# Pins what is installed now. Run it after changing pyproject.toml and testing the result.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude fairops --exclude pip --exclude uv --exclude setuptools > constraints.txt
