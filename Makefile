# Each target sets up .venv itself. It needs Python 3.11 or newer: make demo PYTHON=python3.12
PYTHON ?= python3
# Where PyTorch comes from, if not from PyPI. The README names the index for each kind of machine.
TORCH_INDEX ?=
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
LOWEST := .venv-lowest
UV_INSTALL ?= uv pip install --quiet --torch-backend cpu

# Nothing is byte-compiled at install, so without Python's cache each process would compile PyTorch's source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint

demo: .venv/.demo
	$(BIN)/seqsmith demo

# A file stays in one process, so that its models are trained once.
test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests, or those in TESTS, on the oldest versions that pyproject.toml admits. It needs uv.
test-lowest:
	uv venv --clear --python 3.11 $(LOWEST)
	$(UV_INSTALL) --python $(LOWEST) --resolution lowest-direct --editable '.[all]'
	uv pip freeze --python $(LOWEST) --exclude-editable > $(LOWEST)/versions.txt
	$(UV_INSTALL) --python $(LOWEST) --constraint $(LOWEST)/versions.txt --editable '.[dev]'
	$(LOWEST)/bin/pytest $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("seqsmith needs Python 3.11 or newer, \
	but $(PYTHON) is %d.%d. Name a newer one: make $(MAKECMDGOALS) PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

.venv/.demo .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
ifneq ($(TORCH_INDEX),)
	$(INSTALL) --index-url $(TORCH_INDEX) torch
else ifeq ($(shell uname),Linux)
	@echo "PyPI's PyTorch for Linux fills over 5 GB. Without a GPU, see TORCH_INDEX in the README." >&2
endif
	$(INSTALL) --editable '.[$*]'
	touch $@
