# The store. Its volume needs atomic rename and file locks across nodes: `tfleet cluster check` tests both.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tfleet-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
