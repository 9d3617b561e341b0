# Each target makes .venv if it is missing, and installs again when pyproject.toml changes.
PYTHON ?= python3
BIN := .venv/bin
MARKED := not soak

.PHONY: demo test check soak lint pytest format schemas bench clean

demo: .venv/.has-all
	$(BIN)/ontick demo $(ARGS)

# The linters run beside the tests. docs/operations/testing.md describes these three targets.
test: .venv/.has-dev
	bash tests/install-system-packages
	@$(MAKE) --no-print-directory --keep-going --jobs=2 lint pytest

check: .venv/.has-dev
	@$(MAKE) --no-print-directory --keep-going --jobs=2 lint pytest MARKED='not server and not soak'

soak: .venv/.has-dev
	bash tests/install-system-packages
	$(BIN)/pytest -m soak $(ARGS)
	PYTHONPATH=tests $(BIN)/python -m scheduling_rules 0 20000
	PYTHONPATH=tests $(BIN)/python -m fault_rounds --brokers 1 --faults 40
	PYTHONPATH=tests $(BIN)/python -m fault_rounds --brokers 3 --faults 200 --gap 4

pytest: .venv/.has-dev
	$(BIN)/pytest -n auto -m '$(MARKED)' $(ARGS)

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p ontick
	$(BIN)/lint-imports

format: .venv/.has-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

schemas: .venv/.has-dev
	$(BIN)/python -m ontick.events.schemas docs/schemas

bench: .venv/.has-dev
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .mypy_cache .ruff_cache .pytest_cache .import_linter_cache dist

.venv/.has-all .venv/.has-dev: .venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable '.[$*]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'ontick needs Python 3.11 or later: try make PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv .venv
