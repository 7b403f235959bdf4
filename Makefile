PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt $(PIP_FLAGS)

.PHONY: plan test lint wheel bench sweep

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

# The comparison in docs/results.md. It resumes, and takes about two hours on one core.
SWEEP := $(BIN)/worldmodel sweep
sweep: .venv/installed
	$(SWEEP) --seeds 3 encoder=isee-moments cycle=icc,none
	$(SWEEP) --seeds 3 encoder=isee-randsfq cycle=icc
	$(SWEEP) encoder=isee-moments cycle=ecc,hungarian,ncr
	$(SWEEP) encoder=isee,isee-smoothsa cycle=icc
	$(SWEEP) encoder=slotcontrast,slotcontrast-ten,videosaur cycle=none
	$(SWEEP) encoder=randsfq,smoothsa cycle=none,icc
	$(SWEEP) --seeds 3 encoder=compact cycle=icc,none training.encoder.steps=200
	$(SWEEP) --seeds 3 encoder=compact-randsfq cycle=icc training.encoder.steps=200
	$(SWEEP) encoder=compact cycle=icc training.encoder.steps=200 sweep.dynamics=true dynamics.action=position,slot
	$(SWEEP) encoder=slotcontrast cycle=none training.encoder.steps=6000 sweep.dynamics=true dynamics.action=slot

# The planners that ours are compared with. Only the benchmarks see this folder.
.peers: | .venv/installed
	$(INSTALL) --no-deps --target $@ stable-worldmodel==0.1.1 pytorch-mppi==0.9.1 \
		arm-pytorch-utilities==0.5.0 pytorch-seed==0.2.0 loguru==0.8.0

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@
