# Tests the volume, NetworkPolicy and GPUs.
# Written by `make manifests`. docs/cluster.md shows its use.
apiVersion: batch/v1
kind: Job
metadata:
  name: tfleet-check
  labels:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: check
  namespace: tfleet
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfleet
        app.kubernetes.io/component: check
    spec:
      restartPolicy: Never
      serviceAccountName: tfleet-driver
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: tfleet
        image: localhost/tfleet:0.2.0
        command:
        - python
        - "-m"
        - tfleet.cluster
        - check
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: store
          mountPath: /store
        - name: tmp
          mountPath: /tmp
        resources:
          requests:
            cpu: "100m"
            memory: "256Mi"
          limits:
            cpu: "2"
            memory: "2Gi"
      volumes:
      - name: store
        persistentVolumeClaim:
          claimName: tfleet-store
      - name: tmp
        emptyDir: {}
