# For plain Prometheus: merge this into its configuration. It needs to list and watch pods in the namespace.
rule_files:
  - rules.yaml
scrape_configs:
  - job_name: tfleet
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [tfleet]
        selectors:
          - {role: pod, label: app.kubernetes.io/name=tfleet}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_phase, __meta_kubernetes_pod_container_port_name]
        regex: Running;(rest|metrics)
        action: keep
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: rest
        target_label: __metrics_path__
        replacement: /monitoring/prometheus/metrics
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: component}
      # The server's own series have no version, so the pod's track is what tells a canary apart.
      - {source_labels: [__meta_kubernetes_pod_label_tfleet_track], target_label: track}
    metric_relabel_configs:
      # TensorFlow Serving has about 150 families, most of them of TensorFlow's insides.
      - source_labels: [__name__]
        regex: tfleet_.*|:tensorflow:serving:request_(count|latency_.*)|:tensorflow:cc:saved_model:load_attempt_count
        action: keep
      # It also adds a series for each unknown model name that anyone asks for.
      - source_labels: [status]
        regex: NOT_FOUND
        action: drop
