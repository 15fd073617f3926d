# The replicas that serve each model's live version.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../server
nameSuffix: -stable
labels:
  - pairs:
      tfleet/track: stable
    includeSelectors: true
