.DEFAULT_GOAL := help
PYTHON ?= python3
VENV ?= .venv
ENV := $(VENV)/.installed
UV := $(VENV)/bin/uv

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet uv

# Compiled bytecode more than halves the time that TensorFlow takes to import.
$(ENV): pyproject.toml requirements.txt requirements-dev.txt | $(UV)
	$(UV) pip install --quiet --python $(VENV) --compile-bytecode -r requirements.txt -r requirements-dev.txt -e .
	@touch $@

-include k8s/cluster.mk
-include datasets/course.mk

.PHONY: help install demo test lint pins chaos bench bench-gpu

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 16

install: $(ENV) ## Set up .venv with the pinned dependencies

demo: $(ENV) ## Train on two workers, serve, and query over gRPC and REST
	$(VENV)/bin/python examples/demo.py

test: $(ENV) ## Run the tests that need no cluster
	$(VENV)/bin/pytest -n 2 --dist loadfile --ignore tests/cluster

lint: $(ENV) ## Check style, types and the direction of imports
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

COMPILE := $(UV) pip compile --quiet --no-header --no-annotate --python-version 3.11 --universal
pins: | $(UV) ## Pin the dependencies again, from pyproject.toml
	$(COMPILE) pyproject.toml --extra train -o requirements.txt
	$(COMPILE) pyproject.toml --extra gpu -c requirements.txt -o requirements-gpu.txt
	$(COMPILE) --group dev -c requirements.txt -o requirements-dev.txt
