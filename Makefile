PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/python -m pip install
FLOORS := .venv/floors
export OPENBLAS_NUM_THREADS ?= 1
# The tests start hundreds of processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve kernels quick test lint bench faults experiments reference lock floors

demo: .venv/.base ## Watch a model learn; ARGS=--fraud plays card payments
	@$(BIN)/dogvane demo $(ARGS)

serve: .venv/.base ## Run the service
	@$(BIN)/dogvane serve

kernels: .venv/.dev ## Compile the kernels, once for all the tests' processes
	$(BIN)/python -m dogvane.precompile

quick: kernels ## Run the tests that are fast and need no server
	$(BIN)/pytest -n 2 --dist worksteal -m 'not server and not slow'

test: kernels ## Run the tests
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/.dev ## Check style, types and the order of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy docs/background/experiments.py docs/reference/generate.py
	$(BIN)/lint-imports

bench: .venv/.bench ## Measure the product beside its peers
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/.dev ## The long fault runs
	$(BIN)/python -m tests.faults.storm $(ARGS)

experiments: .venv/.dev ## Redraw the figures of docs/background/experiments.md
	$(BIN)/python docs/background/experiments.py

reference: .venv/.dev ## Fill in the generated parts of docs/reference
	$(BIN)/python docs/reference/generate.py

lock: $(BIN)/python ## Pin the dependencies anew
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock $(ARGS) pyproject.toml

floors: $(BIN)/python ## Run the tests on the oldest releases that pyproject.toml allows
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip compile --quiet --python $(FLOORS) --resolution lowest-direct --no-deps \
		--extra plot --extra river --extra sklearn pyproject.toml > $(FLOORS)/floors.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS) --constraint $(FLOORS)/floors.txt --editable '.[dev]'
	$(FLOORS)/bin/python -m dogvane.precompile
	$(FLOORS)/bin/pytest -n 3 --dist worksteal $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dogvane needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

EXTRA_dev := [dev]
EXTRA_bench := [bench]

.venv/.base .venv/.dev .venv/.bench: .venv/.%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --quiet --constraint requirements.lock --editable '.$(EXTRA_$*)'
	@touch $@
