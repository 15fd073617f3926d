# One address for every replica. It balances connections, which suits REST.
apiVersion: v1
kind: Service
metadata:
  name: tfleet-serving
spec:
  selector:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: server
  ports:
    - {name: grpc, port: 8500, appProtocol: kubernetes.io/h2c}
    - {name: rest, port: 8501, appProtocol: http}
---
# An address for each replica, so that one gRPC channel can spread its calls over them all.
apiVersion: v1
kind: Service
metadata:
  name: tfleet-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: server
  ports:
    - {name: grpc, port: 8500, appProtocol: kubernetes.io/h2c}
    - {name: rest, port: 8501, appProtocol: http}
---
# One track alone. A rollout asks each of these addresses which version it serves.
apiVersion: v1
kind: Service
metadata:
  name: tfleet-stable
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: server
    tfleet/track: stable
  ports:
    - {name: grpc, port: 8500, appProtocol: kubernetes.io/h2c}
    - {name: rest, port: 8501, appProtocol: http}
---
apiVersion: v1
kind: Service
metadata:
  name: tfleet-canary
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: server
    tfleet/track: canary
  ports:
    - {name: grpc, port: 8500, appProtocol: kubernetes.io/h2c}
    - {name: rest, port: 8501, appProtocol: http}
