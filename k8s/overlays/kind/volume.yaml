apiVersion: v1
kind: PersistentVolume
metadata:
  name: tfleet-store
  labels:
    tfleet/keep: "true"
spec:
  accessModes: [ReadWriteMany]
  capacity:
    storage: 100Gi
  claimRef: {namespace: tfleet, name: tfleet-store}
  hostPath: {path: /var/lib/tfleet-store, type: Directory}
