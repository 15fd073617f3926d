# A cluster on one machine: the store is a folder that every node mounts, and requests are small.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - volume.yaml
patches:
  - target: {kind: PersistentVolumeClaim, name: tfleet-store}
    patch: |
      - {op: add, path: /spec/storageClassName, value: ""}
      - {op: add, path: /spec/volumeName, value: tfleet-store}
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/component=server}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 100m, memory: 256Mi}}
  - target: {kind: LimitRange, name: tfleet}
    patch: |
      - {op: replace, path: /spec/limits/0/defaultRequest, value: {cpu: 200m, memory: 512Mi}}
      - {op: replace, path: /spec/limits/0/default, value: {cpu: "2", memory: 4Gi}}
  # Whether kind enforces NetworkPolicy depends on the host's kernel, and every pod in it is your own.
  - target: {kind: ConfigMap, name: tfleet}
    patch: |
      - {op: replace, path: /data/allowOpenWorkerPorts, value: "true"}
