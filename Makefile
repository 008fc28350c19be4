# Every target does its own set-up, in .venv.

PYTHON ?= python3

# What pip is asked for: with an NVIDIA GPU the newest torch, and otherwise the tested release. On Linux, PyPI's builds
# bring gigabytes of CUDA. For the small one, add the CPU index from pytorch.org: TORCH="torch --index-url URL".
TORCH ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),torch,torch==2.13.0)

# The tests run the GPU kernels in Triton's interpreter. A CUDA build of torch brings its own Triton; others get this.
TRITON ?= triton==3.7.1

# The priors need torchvision, which does not import beside every build of torch. This pair is tested.
PRIORS_TORCH ?= torch==2.14.1 torchvision==0.29.1

VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
NATIVE_SOURCES := $(shell find csrc -type f \( -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh' \))

.PHONY: help demo test test-priors lint format bench weights
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(VENV)/.project ## Degrade a picture, restore it, and write demo-before-after.png
	$(BIN)/turbulence demo

test: $(VENV)/.project $(VENV)/.tools ## Run the tests; ARGS goes to pytest
	$(BIN)/pytest $(ARGS)

test-priors: ## Run the tests that need the priors extra, in a second environment; they download no weights
	$(MAKE) test VENV=$(VENV)/priors TORCH='$(PRIORS_TORCH)' EXTRAS='[priors]' ARGS='-m priors $(ARGS)'

lint: $(VENV)/.project $(VENV)/.tools ## Check style, types and the import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)
	$(BIN)/lint-imports

format: $(VENV)/.tools ## Format the Python, C++ and CUDA
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

bench: $(VENV)/.project $(VENV)/.tools ## Run the benchmarks; ARGS goes to pytest
	$(BIN)/pytest benchmarks $(ARGS)

weights: $(VENV)/.project $(VENV)/.tools ## Train the shipped networks, or go on training them; ARGS names stages
	$(BIN)/python -m training $(ARGS)

# torch comes first and alone, so that TORCH decides which build the later steps find.
$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	$(PIP) $(TORCH)
	@touch $@

# The folders are listed too, so that removing a source file also rebuilds.
# The second --quiet hides the notice that setuptools prints for editable installs; errors still show.
$(VENV)/.project: $(VENV)/.torch pyproject.toml setup.py CMakeLists.txt $(shell find csrc)
	$(PIP) --quiet --editable '.$(EXTRAS)'
	@touch $@

$(VENV)/.tools: $(VENV)/.torch pyproject.toml
	$(PIP) --group dev
ifeq ($(shell uname),Linux)
	$(BIN)/python -m pip show --quiet triton 2>/dev/null || $(PIP) $(TRITON)
endif
	@touch $@
