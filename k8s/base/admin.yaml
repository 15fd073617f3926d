# Rollouts run in this pod, so that a rollback needs no new one. It also fails the training pods of a node
# that is lost, tells the front door the canary's share, and removes old uploads. No request passes through it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfleet-admin
  labels:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: admin
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: admin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfleet
        app.kubernetes.io/component: admin
    spec:
      serviceAccountName: tfleet-driver
      enableServiceLinks: false
      terminationGracePeriodSeconds: 2
      # By default a pod stays five minutes on a node that is lost.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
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
          command: [python, -m, tfleet.cluster, upkeep]
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /store}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: tfleet-store}
        - name: tmp
          emptyDir: {}
