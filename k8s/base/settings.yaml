# What `tfleet cluster` reads before it starts a pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tfleet
data:
  image: localhost/tfleet:0.2.0
  gpuImage: localhost/tfleet-gpu:0.2.0
  # A worker's port runs any graph that it is sent. Where NetworkPolicy is not enforced, jobs with several
  # workers start only if this is "true", which says that you trust every pod in the cluster.
  allowOpenWorkerPorts: "false"
---
# What a training pod gets without --cpu, --memory and --gpus.
apiVersion: v1
kind: LimitRange
metadata:
  name: tfleet
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: "1", memory: 2Gi}
      default: {cpu: "4", memory: 8Gi}
