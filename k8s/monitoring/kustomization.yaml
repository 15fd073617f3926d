# List this under `resources` in your overlay, whose `images` then apply to the exporter too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tfleet
resources:
  - exporter.yaml
configMapGenerator:
  - name: tfleet-dashboard
    files:
      - tfleet.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1" # by which Grafana's sidecar finds it
