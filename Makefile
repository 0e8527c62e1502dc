PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-training models soak fuzz bench lock

demo: .venv/installed
	$(BIN)/fundusd demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	tests/isolated $(BIN)/pytest --numprocesses 3 --dist loadfile

test-training: .venv-train/installed
	.venv-train/bin/pytest tests/training

TABLE = $(or $(PHOTOGRAPHS),$(error Name a folder: make models PHOTOGRAPHS=folder))/labels.csv
TRAIN = .venv-train/bin/fundusd train $(1) $(TABLE) --output model \
	$(addprefix --model-labels ,$(sort $(wildcard labels/*.csv)))

models: .venv-train/installed
	$(call TRAIN,network) --from-backbone $(OPTIONS)
	$(call TRAIN,regression)
	$(call TRAIN,shape)

soak: .venv/installed-dev
	tests/isolated $(BIN)/python -m tests.campaign --photographs 30000 --kills 600

fuzz: .venv/installed-dev
	$(BIN)/python -m tests.fuzz parsers $(OPTIONS)
	tests/isolated $(BIN)/python -m tests.fuzz receiver $(OPTIONS)

bench: .venv/installed-dev
	$(INSTALL) ".[train]"
	tests/isolated $(BIN)/python -m benchmarks $(or $(PHOTOGRAPHS),$(error Name a folder: make bench PHOTOGRAPHS=folder)) $(OPTIONS)

lock: .venv/installed-dev
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header \
		--no-annotate --upgrade pyproject.toml --output-file constraints.txt

$(BIN)/pip:
	deploy/need-python.sh $(PYTHON)
	$(PYTHON) -m venv .venv

# Torch has an environment of its own, so that `make test` shows that nothing else needs it.
.venv-train/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-train
	.venv-train/bin/pip install --quiet --constraint constraints.txt --editable ".[dev,train]"
	touch $@

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	touch $@ .venv/installed
