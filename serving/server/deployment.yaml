apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfleet
  labels:
    app.kubernetes.io/name: tfleet
    app.kubernetes.io/component: server
spec:
  # No `replicas`: applying a number would undo the autoscaler's work, or end a canary.
  # With the preStop sleep, this keeps an old pod answering until cached DNS records name the new ones.
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tfleet
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfleet
        app.kubernetes.io/component: server
    spec:
      serviceAccountName: tfleet
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 25
      nodeSelector:
        kubernetes.io/arch: amd64 # the stock image is built for nothing else
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tfleet
              app.kubernetes.io/component: server
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # Left to the kubelet, the folder that the server mounts would belong to root.
        - name: folder
          image: localhost/tfleet:0.2.0
          command: [mkdir, -p, /store/models]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 500m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /store}
        # A sidecar that keeps the server's config in step with the store, leaving damaged versions out.
        # It listens on no port, and loads no model.
        - name: config
          image: localhost/tfleet:0.2.0
          restartPolicy: Always
          command: [python, -m, tfleet.cluster, configure-server, /config, $(TRACK)]
          env:
            - name: TRACK
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['tfleet/track']"}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /store, readOnly: true}
            - {name: config, mountPath: /config}
      containers:
        - name: server
          image: tensorflow/serving:2.21.0
          # One model that fails to load ends a starting server, but not a running one. So it starts with none.
          command:
            - sh
            - -c
            - rm -f /config/loaded && echo 'model_config_list {}' > /config/models.config && exec "$0" "$@"
            - /usr/bin/tensorflow_model_server
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=$(MODEL_CONFIG)
            - --model_config_file_poll_wait_seconds=1
            - --monitoring_config_file=/etc/tfleet/monitoring.config
            - --enable_grpc_healthcheck_service=true
            - --enable_profiler=false
            # A call holds a thread. The default of four a core refuses most calls from 32 clients.
            - --grpc_max_threads=128
            - --rest_api_num_threads=16
            # Run each graph in its caller's thread, with a pool sized by the CPU limit and not by the node.
            - --tensorflow_inter_op_parallelism=-1
            - --tensorflow_intra_op_parallelism=$(CPUS)
            # By default one bad version holds up every other model for five minutes.
            - --num_load_threads=2
            - --max_num_load_retries=2
            - --load_retry_interval_micros=2000000
            # Without the front door, clients reconnect this often, so
            # they find new replicas and leave one that is stopping.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=10000
          env:
            - name: MODEL_CONFIG
              value: /config/models.config
            - name: CPUS
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          # The sidecar makes this file once each model has answered its warm-up requests, or has failed.
          # The REST status route is no probe: it answers 200 for a version that failed.
          startupProbe:
            exec:
              command: [test, -e, /config/loaded]
            timeoutSeconds: 5
            periodSeconds: 1
            failureThreshold: 900
          readinessProbe:
            grpc: {port: 8500}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: grpc}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The server does not drain on SIGTERM, so traffic has to leave it first.
            preStop:
              sleep: {seconds: 20}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi} # a change of version holds both in memory
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: store, mountPath: /store/models, subPath: models, readOnly: true}
            - {name: config, mountPath: /config}
            - {name: settings, mountPath: /etc/tfleet, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: tfleet-store}
        - name: settings
          configMap: {name: tfleet-server}
        - name: config
          emptyDir: {}
        - name: tmp
          emptyDir: {}
