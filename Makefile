PYTHON ?= python3
BIN := .venv/bin
BOUNDED ?= tests/compute tests/data tests/models tests/analysis tests/formats

.PHONY: demo test oldest lint bounds docs bench

demo: .venv/.demo
	$(BIN)/lacunar recommend example:movielens --user 1 --format table
	mkdir -p demo
	$(BIN)/lacunar ca example:state-of-the-union --nonzero 50 --clusters 8 \
		--nouns presidents words --title "The State of the Union" -o demo/state-of-the-union.html

# The tests start many processes, and PYTHONDONTWRITEBYTECODE would make each parse the package.
test: .venv/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --dist loadgroup

# The tests again, with each dependency at the lowest version that pyproject.toml allows.
oldest:
	$(PYTHON) -m venv .venv/oldest
	grep -oE '"[A-Za-z-]+>=[0-9.]+' pyproject.toml | grep -vE 'hatchling|schemathesis' \
		| tr -d '"' | sed 's/>=/==/' > .venv/oldest/pins.txt
	.venv/oldest/bin/pip install --quiet --constraint .venv/oldest/pins.txt --editable ".[dev]"
	.venv/oldest/bin/pytest -q -n 2 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kernels check no index unless asked to.
bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 -m "not real_data" $(BOUNDED)

docs: .venv/.dev
	$(BIN)/mkdocs build --strict --quiet

# A fixed OpenBLAS core type would slow both sides, and not equally.
bench: .venv/.demo
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(JOB)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[all]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
