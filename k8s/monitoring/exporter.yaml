# Reads the store, so that versions and outcomes stay visible after a training's pods have gone.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfleet-monitor
  labels:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: monitor
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: monitor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfleet
        app.kubernetes.io/component: monitor
    spec:
      serviceAccountName: tfleet
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: monitor
          image: localhost/tfleet:0.2.0
          command: [tfleet, monitor, --store=/store, --host=0.0.0.0, --port=9401]
          ports:
            - {name: metrics, containerPort: 9401}
          readinessProbe:
            tcpSocket: {port: metrics}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: 500m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /store, readOnly: true}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: tfleet-store}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfleet-monitor
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: monitor
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
          namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: 9401
