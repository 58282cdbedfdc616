# Each target makes the virtual environment first, and installs what it needs into it.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# `gpu` where there is an NVIDIA driver. To choose for yourself: make demo HARDWARE=gpu
HARDWARE ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)
CONSTRAINTS = $(if $(filter cpu,$(HARDWARE)),--constraint constraints-cpu.txt)
INSTALL = $(BIN)/python -m pip install --quiet $(CONSTRAINTS) --editable
PYTEST = $(BIN)/python -m pytest --numprocesses 2 --dist loadfile
# XGBoost's NCCL for CUDA 12 and torch's for CUDA 13 are the same file. Torch's must be the last.
RESTORE_NCCL = for nccl in $$($(BIN)/python -m pip list --format freeze | grep '^nvidia.nccl.cu13=='); \
	do $(BIN)/python -m pip install --quiet --force-reinstall --no-deps $$nccl; done

.PHONY: demo install test test-slow lint bench settings

demo: install
	$(BIN)/mdrl-scale output=runs/demo $(ARGS)

install: $(VENV)/.has-package

test: $(VENV)/.has-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.has-dev
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

settings: install
	$(BIN)/python docs/write_settings.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: pyproject.toml constraints-cpu.txt | $(BIN)/python
	$(INSTALL) ".[$(HARDWARE),backbones,buckets,llm,serve]"
	@$(RESTORE_NCCL)
	@touch $@

$(VENV)/.has-%: pyproject.toml constraints-cpu.txt | $(BIN)/python
	$(INSTALL) ".[$(HARDWARE),backbones,buckets,llm,serve,$*]"
	@$(RESTORE_NCCL)
	@touch $@ $(VENV)/.has-package
