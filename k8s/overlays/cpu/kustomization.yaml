# Serves on CPUs. Training still gets GPUs when a job asks for them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
# Put the names that you gave `make image push` in `newName`.
images:
  - {name: localhost/tfleet, newName: localhost/tfleet}
  - {name: localhost/tfleet-gpu, newName: localhost/tfleet-gpu}
