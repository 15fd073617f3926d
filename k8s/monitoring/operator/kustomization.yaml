# For the Prometheus Operator. List this under `components` in your overlay, and .. under `resources`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - resources.yaml
