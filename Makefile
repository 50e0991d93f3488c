# Each target sets up what it needs in .venv. `make help` lists them.

PYTHON ?= python3
VENV ?= .venv
OUT ?= out/dataset
FUZZ_SECONDS ?= 1200

BIN := $(VENV)/bin
KERNELS := $(wildcard engine/pixmill/native/*/*.[ch])
SAMPLE := out/sample
INSTALL ?= $(BIN)/python -m pip install -q

.PHONY: help run test test-all test-arm test-windows lint bench fuzz clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

run: $(VENV)/.simd $(if $(SRC),,$(SAMPLE)) ## Convert a drawn sample, or SRC=... OUT=... ARGS="--size 64"
	$(BIN)/pixmill convert "$(or $(SRC),$(SAMPLE))" "$(OUT)" $(if $(filter file,$(origin OUT)),--restart) $(ARGS)

test: $(VENV)/.dev $(VENV)/.simd ## Run the tests
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-all: $(VENV)/.torch test ## The same with PyTorch and other real peers installed, which takes gigabytes

test-arm: $(VENV)/.base ## Test a wheel for Arm under qemu, on Debian; SRC=... has photos, ARGS=... goes to pytest
	SRC="$(SRC)" tests/platforms/arm.sh $(BIN)/python $(ARGS)

test-windows: $(VENV)/.base ## Test a wheel for Windows under Wine, on Debian; SRC=... has photos, ARGS=... goes to pytest
	SRC="$(SRC)" tests/platforms/windows.sh $(BIN)/python $(ARGS)

lint: $(VENV)/.dev ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev $(VENV)/.simd ## Race scripts and peers on drawn photos, or on SRC=...; PEERS=python has the loaders' peers
	$(BIN)/python bench/race.py $(if $(SRC),"$(SRC)")
	$(BIN)/python bench/race_peers.py $(if $(SRC),"$(SRC)")
	$(BIN)/python bench/photos.py $(if $(SRC),"$(SRC)") $(if $(PEERS),--peers "$(PEERS)")
	$(BIN)/python bench/dataloader.py $(if $(SRC),"$(SRC)")
	$(or $(PEERS),$(BIN)/python) bench/windows.py $(if $(SRC),"$(SRC)")

fuzz: $(VENV)/.dev ## Fuzz the image kernels for FUZZ_SECONDS; needs clang with libFuzzer
	$(BIN)/python tests/native/fuzz.py --seconds $(FUZZ_SECONDS)

clean: ## Remove the environment and all that was built
	rm -rf $(VENV) build dist engine/*.egg-info engine/pixmill/native/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --upgrade pip

# Each install compiles the kernels, so a larger one stands in for the smaller ones.
$(VENV)/.base $(VENV)/.dev $(VENV)/.torch: pyproject.toml $(KERNELS) | $(BIN)/python
	$(INSTALL) -e $(PACKAGES)
	$(BIN)/python -m compileall -q engine
	@touch $(SMALLER) $@

$(VENV)/.base: PACKAGES := .
$(VENV)/.dev: PACKAGES := '.[dev]'
$(VENV)/.dev: SMALLER := $(VENV)/.base
$(VENV)/.torch: PACKAGES := '.[dev]' torch torchvision timm webdataset datasets lightning accelerate torchdata
$(VENV)/.torch: SMALLER := $(VENV)/.base $(VENV)/.dev

# Where Pillow-SIMD cannot be built, one line says why and stock Pillow serves.
$(VENV)/.simd: $(VENV)/.base
	@$(BIN)/pixmill install-simd 2>&1 | sed 's/^error: /note: /'
	@touch $@

$(SAMPLE): | $(VENV)/.base
	$(BIN)/pixmill sample $@
