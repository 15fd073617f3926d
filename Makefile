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

include k8s/cluster.mk
include datasets/course.mk

.PHONY: help install demo test lint pins stubs chaos bench bench-door bench-gate bench-size bench-gpu check-gpus

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 16

install: $(ENV) ## Set up .venv with the pinned dependencies

demo: $(ENV) datasets/cache/wine.csv ## Train on two workers, serve, and query over gRPC and REST
	$(VENV)/bin/python examples/demo.py

test: $(ENV) ## Run the tests that need no cluster
	$(VENV)/bin/pytest -n 2 --dist loadfile --ignore tests/e2e

lint: $(ENV) ## Check style, types and the direction of imports
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-logo

chaos: $(ENV) ## Inject 100 seeded faults into real runs, and compare their weights
	$(VENV)/bin/python -m benchmarks.chaos

BENCH := $(VENV)/.bench-installed
$(BENCH): requirements-bench.txt $(ENV)
	$(UV) pip install --quiet --python $(VENV) --compile-bytecode -r requirements.txt -r requirements-bench.txt
	@touch $@

bench: $(BENCH) data ## Time training, serving and predicting, each beside its baselines
	$(VENV)/bin/python -m benchmarks.training $(ARGS)
	$(VENV)/bin/python -m benchmarks.serving
	$(VENV)/bin/python -m benchmarks.predict

bench-door: $(BENCH) ## Time a server with and without the front door (needs haproxy)
	$(VENV)/bin/python -m benchmarks.door

bench-gate: $(ENV) data ## Retrain seven tables with seeded corruptions and honest changes, and check the gate
	$(VENV)/bin/python -m benchmarks.gate $(ARGS)

bench-size: $(ENV) ## Train on 10 million rows and on 100,000 images, and watch time and memory
	$(VENV)/bin/python -m benchmarks.size

check-gpus: $(ENV) ## Compare one GPU with two, for results and speed
	$(VENV)/bin/python -m benchmarks.scaling --gpu

bench-gpu: $(BENCH) data ## The training benchmarks on this machine's GPUs
	$(UV) pip install --quiet --python $(VENV) -r requirements-gpu.txt
	$(VENV)/bin/python -m benchmarks.training --gpu $(ARGS)

# This protoc is as old as the oldest protobuf that pyproject.toml allows, which its output then needs.
stubs: | $(UV) ## Generate the client's protocol stubs again
	$(UV) tool run --quiet --from grpcio-tools==1.74.0 python -m grpc_tools.protoc -I src --python_out=src tfleet/wire/serving.proto

COMPILE := $(UV) pip compile --quiet --no-header --no-annotate --python-version 3.11 --universal
pins: | $(UV) ## Pin the dependencies again, from pyproject.toml
	$(COMPILE) pyproject.toml --extra train -o requirements.txt
	$(COMPILE) pyproject.toml --extra gpu -c requirements.txt -o requirements-gpu.txt
	$(COMPILE) --group dev -c requirements.txt -o requirements-dev.txt
	$(COMPILE) --group bench -c requirements.txt -o requirements-bench.txt
