PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup
BENCH := $(BIN)/pytest benchmarks --benchmark-quiet --timeout 0 $(if $(FILE),--file $(FILE)) $(OPTIONS)

# What `make bench` runs: the races and the threads, on data that ships or is generated.
HEADLINES := (test_races or test_engine) and not (IMDB or a9a or aside or real) or real-sample

.PHONY: demo test lint test-realdata test-packaging test-huge test-lowest peers bench bench-full

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/runnable: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

demo: .venv/runnable
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-realdata test-packaging test-huge: test-%: .venv/installed
	$(PYTEST) -m $*

# The oldest releases that pyproject.toml allows, beside the newest test tools that suit them.
test-lowest: .venv/installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip compile --quiet --python build/lowest --resolution lowest-direct \
		--extra dask --extra plot pyproject.toml > build/lowest/pins.txt
	$(BIN)/uv pip install --quiet --python build/lowest -c build/lowest/pins.txt --editable '.[dev]'
	build/lowest/bin/pytest

peers: .venv/installed
	$(BIN)/pip install --quiet --editable '.[peers]'

# ONLY picks benchmarks by name, and keeps the others' results. A failure still leaves a report.
bench bench-full: .venv/installed
	$(if $(ONLY),,rm -rf build/benchmarks)
	$(BENCH) $(if $(findstring full,$@),--full) -k '$(or $(ONLY),$(if $(findstring full,$@),,$(HEADLINES)))'; \
		status=$$?; $(BIN)/python -m benchmarks.report && exit $$status
