PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup
BENCH := $(BIN)/pytest benchmarks --benchmark-quiet $(if $(FILE),--file $(FILE)) $(OPTIONS)

.PHONY: demo test lint test-realdata test-packaging test-huge peers bench bench-full

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-realdata test-packaging test-huge: test-%: .venv/installed
	$(PYTEST) -m $*

peers: .venv/installed
	$(BIN)/pip install --quiet --editable '.[peers]'

bench bench-full: .venv/installed
	rm -rf build/benchmarks
	$(BENCH) $(if $(findstring full,$@),--full)
	$(BIN)/python -m benchmarks.report
