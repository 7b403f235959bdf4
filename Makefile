PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: plan test lint wheel bench

plan: .venv/installed
	$(BIN)/plan --goal star $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: .venv/installed
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	.ci/install "$(CURDIR)"/dist/*.whl

bench: .venv/installed .peers
	PYTHONPATH=.peers $(BIN)/python -m benchmarks

# The planners that ours are compared with. Only the benchmarks see this folder.
.peers: | .venv/installed
	$(INSTALL) --no-deps --target $@ stable-worldmodel==0.1.1 pytorch-mppi==0.9.1 \
		arm-pytorch-utilities==0.5.0 pytorch-seed==0.2.0 loguru==0.8.0

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@
