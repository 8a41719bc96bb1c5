PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEMO_RUN := runs/demo-$(shell date +%Y%m%d-%H%M%S)
LOWEST := build/lowest
# Each release of torch is several GB on Linux, so its lower bound is tested only on request.
TORCH ?= $(shell sed -n 's/^torch==//p' requirements.txt)

.PHONY: setup demo test test-cluster test-lowest lint

setup: $(READY)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	@# Numba compiles its kernels now, and not in the time of your first run.
	scratch=$$(mktemp -d) && $(BIN)/dmfg train battle --games 16 --out $$scratch 2>/dev/null; rm -r $$scratch
	touch $@

demo: $(READY)
	$(BIN)/dmfg train battle --minutes 1 --out $(DEMO_RUN)
	$(BIN)/dmfg evaluate $(DEMO_RUN) random --games 40
	@echo "The run is in $(DEMO_RUN). See its curves with: $(BIN)/tensorboard --logdir $(DEMO_RUN)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

test: lint
	$(BIN)/pytest

# Outside a private network namespace these tests skip, and say why.
test-cluster: $(READY)
	$$(cluster/isolated.sh echo cluster/isolated.sh) $(BIN)/pytest -m cluster -rs

# The tests on the oldest release of each dependency that pyproject.toml allows. TESTS picks some.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml \
		| sed 's/^torch==.*/torch==$(TORCH)/' >$(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install --quiet -r $(LOWEST)/lowest.txt -e '.[dev]'
	$(LOWEST)/bin/pytest $(TESTS)
