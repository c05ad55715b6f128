PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
# Two processes take the groups of tests/conftest.py in turn.
IN_PARALLEL := -n 2 --dist loadgroup --no-loadscope-reorder

.DEFAULT_GOAL := help
.PHONY: help demo test test-unit test-kills test-platforms lint format install java s3-server wheel clean

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' Makefile

demo: install ## Generate a small graph in demo/, anonymize it and verify the release
	@# Only a folder that an earlier demo made is replaced.
	@if [ -e demo/.made-by-make-demo ]; then rm -rf demo; fi
	@mkdir demo && touch demo/.made-by-make-demo
	$(BIN)/kmfc generate demo --nodes 5000
	$(BIN)/kmfc anonymize demo/job.toml
	$(BIN)/kmfc verify demo/release

test: install $(VENV)/.dev ## Run the tests on local Spark; ARGS go to pytest
	$(BIN)/python -m pytest $(IN_PARALLEL) $(ARGS)

test-unit: $(VENV)/.dev ## Run the tests that need no Java
	$(BIN)/python -m pytest tests/unit $(ARGS)

test-kills: install s3-server $(VENV)/.dev ## Kill the driver at 20 points and an executor in each step, and run with speculation
	KMFC_ALL_KILLS=1 $(BIN)/python -m pytest tests/end_to_end/test_kills.py -m "" $(ARGS)

test-platforms: install s3-server $(VENV)/.dev $(VENV)/.spark35 $(VENV)/kubernetes/bin/etcd ## Test on clusters, lakes and other Sparks (needs micromamba and a JDK)
	$(BIN)/python -m pytest $(IN_PARALLEL) tests/end_to_end -m platforms $(ARGS)

lint: $(VENV)/.dev ## Check format, style, types and the direction of imports
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev ## Format the code
	$(BIN)/ruff format .

install: java $(VENV)/.run ## Create .venv from the pinned versions, and see to Java

s3-server: $(VENV)/s3/bin/weed ## Install the server that the S3 tests start (needs micromamba)

wheel: $(VENV)/.dev ## Build a wheel into dist/
	$(BIN)/python -m build --wheel

clean: ## Remove build products
	rm -rf build dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
	find kmfc_spark -name __pycache__ -prune -exec rm -rf {} +

java:
	@scripts/ensure_java.sh

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11+: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/.run: requirements/run.txt pyproject.toml | $(BIN)/python
	$(INSTALL) -r requirements/run.txt
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: requirements/dev.txt $(VENV)/.run
	$(INSTALL) -r requirements/dev.txt
	@touch $@

$(VENV)/.spark35: requirements/spark35.txt | $(BIN)/python
	rm -rf $(VENV)/spark35
	$(INSTALL) --target $(VENV)/spark35 -r requirements/spark35.txt
	@touch $@

$(VENV)/s3/bin/weed: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/$(VENV)/s3 --channel conda-forge seaweedfs=4.18

$(VENV)/kubernetes/bin/etcd: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/$(VENV)/kubernetes --channel conda-forge kubernetes-server=1.34 etcd=3.4
