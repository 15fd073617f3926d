apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tfleet-stable
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tfleet-stable
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tfleet-stable
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: server
      tfleet/track: stable
