PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN = $(VENV)/bin

PARITY = $(VENV)-parity

.PHONY: run test lint bench samples evaluation parity bench-released verify gpu deploy

run: $(VENV)/.base
	$(BIN)/python app.py

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.callers
	$(BIN)/python -m benchmarks.service
	$(BIN)/python -m benchmarks.length
	$(BIN)/python -m benchmarks.script

samples: $(VENV)/.dev
	$(BIN)/python -m recipes.samples

evaluation: $(VENV)/.eval

parity: $(PARITY)/.ready
	$(PARITY)/bin/python -m pytest parity

bench-released: $(PARITY)/.ready
	$(PARITY)/bin/python -m benchmarks.released $(OPTIONS)

verify: $(PARITY)/.ready
	$(PARITY)/bin/python -m parity.real_weights $(MODEL)

gpu: $(VENV)/.dev
	$(BIN)/python -m pytest -k cuda
	$(BIN)/python -m benchmarks.gpu

deploy: $(VENV)/.base
	$(BIN)/python deploy.py $(SPACE) $(if $(HARDWARE),--hardware $(HARDWARE))

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.eval: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[eval]'
	$(BIN)/pip install --quiet --no-deps resemblyzer
	touch $@

$(VENV)/.dev: $(VENV)/.eval
	$(BIN)/pip install --quiet --editable '.[dev,train]'
	touch $@

$(VENV)/.bench: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[bench]'
	touch $@

# The makers' packages pin old versions of torch and transformers, so they come without their dependencies.
$(PARITY)/.ready: pyproject.toml parity/requirements.txt parity/makers.txt
	$(PYTHON) -m venv $(PARITY)
	$(PARITY)/bin/pip install --quiet $(TORCH)
	$(PARITY)/bin/pip install --quiet --editable . --requirement parity/requirements.txt
	$(PARITY)/bin/pip install --quiet --no-deps --requirement parity/makers.txt
	touch $@
