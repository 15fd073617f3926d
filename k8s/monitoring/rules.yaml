# Each alert compares one recorded series with a threshold. After an edit, run render.py.
groups:
  - name: tfleet-training
    rules:
      # The checkpoint's age is there from a pod's start, so this is 0 for one that never took a step too.
      - record: tfleet:train_step:changes5m
        expr: |
          max by (namespace, model) (changes(tfleet_train_step[5m]) and tfleet_train_step)
          or 0 * max by (namespace, model) (tfleet_train_checkpoint_age_seconds)
      - record: tfleet:train_restarts:increase15m
        expr: max by (namespace, model) (increase(tfleet_train_restarts_total[15m]) and tfleet_train_restarts_total)
      - record: tfleet:train_checkpoint_age_seconds:max
        expr: max by (namespace, model) (tfleet_train_checkpoint_age_seconds)
      # Only for models in service: an abandoned experiment would otherwise alert for ever.
      - record: tfleet:last_run_failed:bool
        expr: |
          max by (namespace, model) (tfleet_last_run_outcome{outcome=~"failed|killed"})
          and on (namespace, model) tfleet_model_version

      - alert: TfleetTrainingStalled
        expr: tfleet:train_step:changes5m == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has taken no step for 15 minutes. See `tfleet cluster status`."
      - alert: TfleetRestartLoop
        expr: tfleet:train_restarts:increase15m >= 3
        labels: {severity: warning}
        annotations:
          summary: "The workers of {{ $labels.model }} keep restarting. `tfleet cluster logs` gives the causes."
      - alert: TfleetCheckpointStale
        expr: tfleet:train_checkpoint_age_seconds:max > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has written no checkpoint for 30 minutes, and a failure would lose that work."
      - alert: TfleetRunFailed
        expr: tfleet:last_run_failed:bool == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last training of {{ $labels.model }} failed or was killed. Its live version is still the one before."

  - name: tfleet-serving
    rules:
      - record: tfleet:requests:rate5m
        expr: |
          sum by (namespace, model, track, status) (
            label_replace(rate(:tensorflow:serving:request_count{job="tfleet"}[5m]), "model", "$1", "model_name", "(.*)")
          )
      # A status has no series until it first occurs.
      - record: tfleet:request_errors:ratio5m
        expr: |
          sum without (status) (tfleet:requests:rate5m{status!="OK"} or 0 * tfleet:requests:rate5m)
          / (sum without (status) (tfleet:requests:rate5m) > 0)
      # The API is `predict` over REST and `Predict` over gRPC. Only requests that succeed are timed.
      - record: tfleet:predict_microseconds_bucket:rate5m
        expr: |
          sum by (namespace, model, track, le) (
            label_replace(
              rate(:tensorflow:serving:request_latency_bucket{job="tfleet", API=~"[Pp]redict"}[5m]),
              "model", "$1", "model_name", "(.*)"
            )
          )
      - record: tfleet:predict_seconds:p99_5m
        expr: histogram_quantile(0.99, tfleet:predict_microseconds_bucket:rate5m) / 1e6
      # TensorFlow Serving tells a version only through the path that it loaded. `tfleet serve` has a gauge.
      - record: tfleet:replicas_loaded:count
        expr: |
          count by (namespace, model, track, version) (
            label_replace(
              label_replace(
                :tensorflow:cc:saved_model:load_attempt_count{job="tfleet", status="success"},
                "model", "$1", "model_path", ".*/([^/]+)/[0-9]+"
              ),
              "version", "$1", "model_path", ".*/([0-9]+)"
            )
            or label_replace(count_values without () ("version", tfleet_served_version), "model", "$1", "model_name", "(.*)")
          )
      - record: tfleet:version_wanted:info
        expr: count_values by (namespace, model, track) ("version", tfleet_model_version)
      - record: tfleet:replicas_loaded:ratio
        expr: |
          (tfleet:replicas_loaded:count and tfleet:version_wanted:info)
          / on (namespace, track) group_left count by (namespace, track) (up{job="tfleet", component="server"} == 1)
          or 0 * tfleet:version_wanted:info
      - record: tfleet:monitor_up:max
        expr: max(up{job="tfleet", component="monitor"}) or vector(0)

      - alert: TfleetErrorRate
        expr: tfleet:request_errors:ratio5m > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the requests for {{ $labels.model }} fail on the {{ $labels.track }} replicas."
      - alert: TfleetLatency
        expr: tfleet:predict_seconds:p99_5m > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the predictions of {{ $labels.model }} take half a second on the {{ $labels.track }} replicas."
      - alert: TfleetModelNotServed
        expr: tfleet:replicas_loaded:ratio < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.model }} is not loaded on every {{ $labels.track }} replica, or none is up."
      - alert: TfleetMonitorDown
        expr: tfleet:monitor_up:max == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "tfleet-monitor cannot be scraped, so TfleetModelNotServed and TfleetRunFailed cannot fire."
