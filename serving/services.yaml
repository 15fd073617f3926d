# One address for the front door, which spreads the calls of each connection over the servers.
apiVersion: v1
kind: Service
metadata:
  name: tfleet-serving
spec:
  selector:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: door
  ports:
    - {name: grpc, port: 8500, appProtocol: kubernetes.io/h2c}
    - {name: rest, port: 8501, appProtocol: http}
---
# An address for each of the front door's replicas, so that one gRPC channel can use them all.
apiVersion: v1
kind: Service
metadata:
  name: tfleet-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: door
  ports:
    - {name: grpc, port: 8500, appProtocol: kubernetes.io/h2c}
    - {name: rest, port: 8501, appProtocol: http}
---
# One track's servers, for the front door and for rollouts. Clients are not admitted.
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
