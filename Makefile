PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo quick test lint chaos bench

install: .venv/.installed

.venv/.installed: pyproject.toml sdk/pyproject.toml uv.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv sync --quiet --locked --inexact --compile-bytecode --python $(BIN)/python
	touch $@

# Without npm, the browser tests that need these packages skip and say so.
tests/dashboard/node_modules: tests/dashboard/package-lock.json
	if command -v npm >/dev/null; then npm ci --silent --prefix tests/dashboard && touch $@; fi

demo: install
	$(BIN)/foureyes demo

quick: install
	$(BIN)/pytest --quick -q -rfE

test: install tests/dashboard/node_modules
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: install
	$(BIN)/python -m tests.system.chaos

bench: install
	test -d .venv/peers || $(BIN)/uv venv --quiet --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --python .venv/peers/bin/python -r benchmarks/peers/requirements.txt
	$(BIN)/python -m benchmarks.compare
