# h5py has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
WORKERS ?= -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test studies lint docs figures benchmark

demo: $(VENV)/.base
	$(VENV)/bin/pgmdep demo

test: $(VENV)/.dev
	$(VENV)/bin/pytest -q $(WORKERS) $(TESTS)

studies: $(VENV)/.dev
	$(VENV)/bin/pytest -q $(WORKERS) -m study $(TESTS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/.dev
	$(VENV)/bin/mkdocs build --strict --quiet

figures: $(VENV)/.dev
	$(VENV)/bin/python docs/draw_figures.py

benchmark: $(VENV)/.benchmark
	$(VENV)/bin/python -m benchmarks $(SECTIONS)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
