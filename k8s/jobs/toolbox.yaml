# A pod in which to run `tfleet` on the store. It ends after 15 idle minutes.
# Written by `make manifests`. docs/cluster.md shows its use.
apiVersion: batch/v1
kind: Job
metadata:
  labels:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: toolbox
  name: tfleet-toolbox
  namespace: tfleet
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfleet
        app.kubernetes.io/component: toolbox
        tfleet/client: 'true'
    spec:
      restartPolicy: Never
      serviceAccountName: tfleet
      automountServiceAccountToken: false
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
        - idle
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
