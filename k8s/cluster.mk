# Images and clusters. Included by the Makefile.
CONTAINER ?= $(if $(shell command -v docker),docker,podman)
WORKERS ?= 2
GPUS ?= 0
JOB ?= trainers/wine.yaml
export KIND_CLUSTER_NAME ?= tfleet
VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
comma := ,

.PHONY: manifests image image-gpu push kind-up kind-down train-cluster test-cluster

BUILD = $(CONTAINER) build --file Dockerfile.gpu $(BUILD_FLAGS) \
	$(if $(BASE_IMAGE),--build-arg BASE_IMAGE='$(BASE_IMAGE)') \
	$(if $(REQUIREMENTS),--secret id=requirements$(comma)src='$(REQUIREMENTS)' \
		--build-arg REQUIREMENTS_CHECKSUM="$$(cksum < '$(REQUIREMENTS)')")
CPU_IMAGE = $(or $(IMAGE),localhost/tfleet:$(VERSION))
GPU_IMAGE = $(or $(IMAGE),localhost/tfleet-gpu:$(VERSION))

image: $(REQUIREMENTS) ## Build the CPU image: IMAGE=name REQUIREMENTS=your-packages.txt
	$(BUILD) --build-arg DEVICE=cpu --tag '$(CPU_IMAGE)' .

image-gpu: $(REQUIREMENTS) ## Build the CUDA image, with the same variables
	$(BUILD) --build-arg DEVICE=gpu --tag '$(GPU_IMAGE)' .

push: $(filter image image-gpu,$(MAKECMDGOALS)) ## Send IMAGE to its registry
	$(CONTAINER) push '$(or $(IMAGE),$(error Name the image with its registry, as in: make image push IMAGE=registry.example.com/tfleet:1))'

kind-up: ## Create a kind cluster with the images loaded, shared storage and the servers
	@for program in kind kubectl $(CONTAINER); do \
		command -v $$program > /dev/null || { echo "make kind-up needs $$program, which is not on PATH." >&2; exit 1; }; done
	@[ "$$(uname -m)" = x86_64 ] || echo "tensorflow/serving is built only for amd64, so on this machine training" \
		"will work and the servers will wait. docs/cluster.md says how to name another server image." >&2
	$(MAKE) image IMAGE=localhost/tfleet:$(VERSION)
	k8s/overlays/kind/up.sh localhost/tfleet:$(VERSION) $(CONTAINER)
	kubectl --context kind-$(KIND_CLUSTER_NAME) apply -k k8s/overlays/kind

kind-down: ## Delete that cluster, keeping its store in build/kind
	kind delete cluster --name $(KIND_CLUSTER_NAME)

train-cluster: $(ENV) $(if $(filter trainers/wine.yaml,$(JOB)),datasets/cache/wine.csv) ## Train on the current cluster: JOB= WORKERS= GPUS= IMAGE= ARGS=
	@$(VENV)/bin/tfleet cluster train '$(JOB)' --workers $(WORKERS) --gpus $(GPUS) $(if $(IMAGE),--image '$(IMAGE)') $(ARGS)

test-cluster: $(ENV) ## Run the tests on a throwaway Kubernetes cluster
	$(VENV)/bin/pytest tests/e2e $(ARGS)

manifests: $(ENV) ## Write k8s/jobs again from the code that renders them
	$(VENV)/bin/python -m tfleet.cluster.examples k8s/jobs
