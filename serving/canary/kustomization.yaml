# The replicas that serve a model's canary, and the live version of every other model.
# `tfleet cluster canary` scales them up from none.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../server
nameSuffix: -canary
labels:
  - pairs:
      tfleet/track: canary
    includeSelectors: true
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tfleet
      spec:
        replicas: 0
        template:
          spec:
            containers:
              - name: server
                env:
                  - name: MODEL_CONFIG
                    value: /store/canary.config
