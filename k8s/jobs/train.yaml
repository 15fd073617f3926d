# Trains the job in /store/jobs/example/job.yaml on two pods, which it starts itself.
# Written by `make manifests`. docs/cluster.md shows its use.
apiVersion: batch/v1
kind: Job
metadata:
  name: train-example
  labels:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: driver
    tfleet/model: example
  namespace: tfleet
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - type: DisruptionTarget
        status: 'True'
    - action: FailJob
      onExitCodes:
        containerName: tfleet
        operator: In
        values:
        - 1
        - 2
        - 3
    - action: Ignore
      onExitCodes:
        containerName: tfleet
        operator: In
        values:
        - 143
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfleet
        app.kubernetes.io/component: driver
        tfleet/model: example
        tfleet/client: 'true'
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
        - drive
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
        args:
        - /store/jobs/example/job.yaml
        - --image=localhost/tfleet:0.2.0
        - --workers=2
        - --gpus=0
        - --start-deadline=900
        env:
        - name: DRIVER_JOB
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['batch.kubernetes.io/job-name']
        - name: DRIVER_UID
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
      volumes:
      - name: store
        persistentVolumeClaim:
          claimName: tfleet-store
      - name: tmp
        emptyDir: {}
      tolerations:
      - key: node.kubernetes.io/unreachable
        operator: Exists
        effect: NoExecute
        tolerationSeconds: 5
      - key: node.kubernetes.io/not-ready
        operator: Exists
        effect: NoExecute
        tolerationSeconds: 5
