# The replicas that serve a model's canary, and the live version of every other model.
# `tfleet cluster canary` scales them up, and the admin pod keeps them at none while there is no canary.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../server
nameSuffix: -canary
labels:
  - pairs:
      tfleet/track: canary
    includeSelectors: true
