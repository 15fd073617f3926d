# TensorFlow Serving on the store, behind a front door. k8s/base includes this, and adds the claim.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - stable
  - canary
  - door
  - services.yaml
  - scaling.yaml
configMapGenerator:
  - name: tfleet-server
    files:
      - monitoring.config
