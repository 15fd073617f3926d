# For a team that trusts its clients: they reach the servers directly, config-reload call included.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replicas:
  - {name: tfleet-door, count: 0}
patches:
  - target: {kind: Service, name: tfleet-serving|tfleet-headless}
    patch: |
      - {op: replace, path: /spec/selector/app.kubernetes.io~1component, value: server}
  - target: {kind: NetworkPolicy, name: tfleet-clients}
    patch: |
      - {op: replace, path: /spec/podSelector/matchLabels/app.kubernetes.io~1component, value: server}
