# The front door: HAProxy between clients and the servers. k8s/components has its options.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
labels:
  - pairs:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: door
    includeSelectors: true
configMapGenerator:
  - name: tfleet-door
    files:
      - haproxy.cfg
