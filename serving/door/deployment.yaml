apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfleet-door
spec:
  replicas: 2
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    spec:
      serviceAccountName: tfleet
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90 # the preStop sleep, and then as long as a connection may be idle
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: door
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: door
          image: haproxy:2.6
          command: [haproxy, -db, -f, /etc/tfleet/door/haproxy.cfg]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: CLUSTER_DOMAIN
              value: cluster.local
          ports:
            - {name: door-grpc, containerPort: 8500}
            - {name: door-rest, containerPort: 8501}
            - {name: control, containerPort: 8404}
          startupProbe:
            httpGet: {port: control, path: /ready}
            periodSeconds: 1
            failureThreshold: 900
          livenessProbe:
            tcpSocket: {port: control}
            timeoutSeconds: 5
            failureThreshold: 9
          lifecycle:
            # Until the Services have dropped it. The image's stop signal then makes HAProxy drain.
            preStop:
              sleep: {seconds: 20}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/tfleet/door, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: tfleet-door}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tfleet-door
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: door
