# The store. Its volume needs atomic rename and file locks across nodes: `tfleet cluster check` tests both.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tfleet-store
  # Even once protection.yaml has gone, the volume is not released until someone removes this.
  finalizers: [tfleet/keep]
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
