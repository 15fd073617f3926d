"""Writes the dashboard, and the Operator's form of prometheus.yaml and rules.yaml."""

import json
from pathlib import Path
from typing import Any

import yaml

from tfleet.cluster.manifests import to_yaml

HERE = Path(__file__).parent
SOURCE = {"type": "prometheus", "uid": "${source}"}
NAMESPACE = 'namespace=~"$namespace"'
MODEL = f'{{{NAMESPACE}, model=~"$model"}}'


def panel(
    title: str, query: str, legend: str, unit: str = "short", width: int = 8, text: str | None = None
) -> dict[str, Any]:
    """A graph, or with `text` the present values, shown by "name" or by "value_and_name"."""
    return {
        "title": title,
        "type": "stat" if text else "timeseries",
        "datasource": SOURCE,
        "gridPos": {"w": width, "h": 5 if text else 8},
        "targets": [{"refId": "A", "expr": query, "legendFormat": legend, "instant": bool(text)}],
        "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
        "options": {"textMode": text, "colorMode": "none", "graphMode": "none"} if text else {},
    }


def row(title: str) -> dict[str, Any]:
    return {"title": title, "type": "row", "gridPos": {"w": 24, "h": 1}}


def on(track: str) -> str:
    return MODEL.replace("}", f', track="{track}"}}')


def by_track(title: str, query: str, legend: str, unit: str) -> list[dict[str, Any]]:
    """The same panel for each track, side by side."""
    return [
        panel(f"{title}: {track}", query.replace("TRACK", on(track)), legend, unit, 12)
        for track in ("stable", "canary")
    ]


def training(title: str, series: str, unit: str = "short") -> dict[str, Any]:
    return panel(title, f"max by (model) ({series}{MODEL})", "{{model}}", unit)


def panels() -> list[dict[str, Any]]:
    version, both = "{{model}} {{track}}", "value_and_name"
    last_run = f"time() - max by (model) (tfleet_last_run_timestamp_seconds{MODEL})"
    outcome = f"max by (model, outcome) (tfleet_last_run_outcome{MODEL}) == 1"
    scores = f"max by (model, track, metric) (tfleet_model_score{MODEL})"
    progress = (
        f"max by (model) (tfleet_train_step{MODEL}) / max by (model) (tfleet_train_planned_steps{MODEL})"
    )
    metrics = f"max by (model, metric) (tfleet_train_metric{MODEL})"
    median = "histogram_quantile(0.5, tfleet:predict_microseconds_bucket:rate5mTRACK) / 1e6"
    loaded = f"tfleet:replicas_loaded:ratio{MODEL}"
    return [
        row("Models"),
        panel("Version", f"max by (model, track) (tfleet_model_version{MODEL})", version, "none", 6, both),
        panel("Replicas that have loaded it", loaded, version, "percentunit", 6, both),
        panel("Last run", outcome, "{{model}}: {{outcome}}", "none", 6, "name"),
        panel("Time since that run", last_run, "{{model}}", "s", 6, both),
        panel("Scores on the test rows", scores, version + " {{metric}}", "none", 24, both),
        row("Serving"),
        *by_track("Requests", "tfleet:requests:rate5mTRACK", "{{model}} {{status}}", "reqps"),
        *by_track("Errors", "tfleet:request_errors:ratio5mTRACK", "{{model}}", "percentunit"),
        *by_track("Median latency", median, "{{model}}", "s"),
        *by_track("99th percentile latency", "tfleet:predict_seconds:p99_5mTRACK", "{{model}}", "s"),
        row("Training"),
        panel("Progress", progress, "{{model}}", "percentunit"),
        training("Epoch", "tfleet_train_epoch"),
        panel("Loss and metrics", metrics, "{{model}} {{metric}}"),
        training("Examples a second", "tfleet_train_examples_per_second"),
        training("Step time", "tfleet_train_step_seconds", "s"),
        panel("GPU memory", f"tfleet_train_gpu_memory_bytes{MODEL}", "{{model}} {{worker}}", "bytes"),
        training("Restarts", "tfleet_train_restarts_total"),
        training("Age of the last checkpoint", "tfleet:train_checkpoint_age_seconds:max", "s"),
    ]


def variable(name: str, series: str) -> dict[str, Any]:
    return {
        "name": name,
        "type": "query",
        "datasource": SOURCE,
        "query": f"label_values({series}, {name})",
        "refresh": 2,  # when the time range changes
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def dashboard() -> dict[str, Any]:
    placed, x, y = panels(), 0, 0
    for number, each in enumerate(placed, 1):
        each["id"] = number
        each["gridPos"] |= {"x": x, "y": y}
        x = (x + each["gridPos"]["w"]) % 24
        y += 0 if x else each["gridPos"]["h"]
    variables = [
        {"name": "source", "type": "datasource", "query": "prometheus"},
        variable("namespace", 'up{job="tfleet"}'),
        variable("model", f"tfleet_last_run_outcome{{{NAMESPACE}}}"),
    ]
    return {
        "uid": "tfleet",
        "title": "tfleet",
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": variables},
        "panels": placed,
    }


def operator() -> list[dict[str, Any]]:
    def relabelings(rules: list[dict[str, Any]]) -> list[dict[str, Any]]:
        names = {"source_labels": "sourceLabels", "target_label": "targetLabel"}
        return [{names.get(key, key): value for key, value in rule.items()} for rule in rules]

    [job] = yaml.safe_load((HERE / "prometheus.yaml").read_text())["scrape_configs"]
    monitor = {
        "jobLabel": "app.kubernetes.io/name",
        "selector": {"matchLabels": {"app.kubernetes.io/name": "tfleet"}},
        "podMetricsEndpoints": [
            {
                "port": port,
                "interval": job["scrape_interval"],
                "relabelings": relabelings(job["relabel_configs"]),
                "metricRelabelings": relabelings(job["metric_relabel_configs"]),
            }
            for port in ("rest", "metrics")
        ],
    }
    metadata = {"name": "tfleet", "namespace": "tfleet", "labels": {"app.kubernetes.io/name": "tfleet"}}
    specs = {"PodMonitor": monitor, "PrometheusRule": yaml.safe_load((HERE / "rules.yaml").read_text())}
    return [
        {"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": metadata, "spec": spec}
        for kind, spec in specs.items()
    ]


def rendered() -> dict[Path, str]:
    return {
        HERE / "dashboard.json": json.dumps(dashboard(), indent=1) + "\n",
        HERE / "operator/resources.yaml": "# Written by ../render.py.\n" + to_yaml(operator()),
    }


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
