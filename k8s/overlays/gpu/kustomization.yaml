# Serves on GPUs, one a replica. A rolling restart needs one GPU to spare.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cpu
images:
  - {name: tensorflow/serving, newTag: 2.21.0-gpu}
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/component=server}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
      spec:
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: server
                resources:
                  requests: {memory: 4Gi}
                  limits: {nvidia.com/gpu: 1, memory: 8Gi}
