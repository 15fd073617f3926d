# No tfleet pod accepts a connection unless a policy below admits it. A training's driver adds one more,
# which lets that training's workers reach each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfleet-closed
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tfleet
  policyTypes: [Ingress]
---
# A client's own label is not enough from another namespace: an administrator must label that as well.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfleet-clients
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: door
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {tfleet/client: "true"}
        - podSelector:
            matchLabels: {tfleet/client: "true"}
          namespaceSelector:
            matchLabels: {tfleet/client: "true"}
      ports:
        - port: 8500
        - port: 8501
---
# A server's gRPC port also reloads its config, so only tfleet's own pods reach it. It can reach nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfleet-servers
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tfleet
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [server, trial]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tfleet}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [door, admin, driver, toolbox]}
      ports:
        - port: 8500
        - port: 8501
---
# The admin pod tells the front door the canary's share.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfleet-door
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: door
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tfleet, app.kubernetes.io/component: admin}
      ports:
        - port: 8404
---
# Servers give their metrics on the REST port, and workers on 9400.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfleet-scraper
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tfleet
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [server, worker]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
          namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: 8501
        - port: 9400
