# TensorFlow Serving on the store. k8s/base includes this, and adds the claim and network policies.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - stable
  - canary
  - services.yaml
  - scaling.yaml
configMapGenerator:
  - name: tfleet-server
    files:
      - monitoring.config
