"""promtool runs each alert on series that should fire it, and on ones that should not."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support import ROOT

RULES = ROOT / "k8s/monitoring/rules.yaml"
ALERTS = {
    r["alert"]: r for g in yaml.safe_load(RULES.read_text())["groups"] for r in g["rules"] if "alert" in r
}
M = {"namespace": "n", "model": "m"}
STABLE, CANARY = M | {"track": "stable"}, M | {"track": "canary"}


def series(name, values, **labels):
    """`values` has one for each minute, in promtool's notation."""
    pairs = ", ".join(
        f'{key}="{value}"' for key, value in {"job": "tfleet", "namespace": "n", **labels}.items()
    )
    return [{"series": f"{name}{{{pairs}}}", "values": values}]


def worker(step="0+100x60", age="20x60", restarts="0x60", pod="a"):
    given = {"step": step, "checkpoint_age_seconds": age, "restarts_total": restarts}
    return [s for key, v in given.items() if v for s in series(f"tfleet_train_{key}", v, model="m", pod=pod)]


def requests(track, **statuses):
    name = ":tensorflow:serving:request_count"
    return [s for k, v in statuses.items() for s in series(name, v, model_name="m", track=track, status=k)]


def latency(track, quick, api="Predict"):
    """Of 1000 requests a minute, `quick` take under 0.1 s and the rest 1 to 2 s."""
    name, buckets = ":tensorflow:serving:request_latency_bucket", {1e5: quick, 1e6: quick, 2e6: 1000}
    labels = {"model_name": "m", "track": track, "API": api}
    return [
        s for le, n in (buckets | {"+Inf": 1000}).items() for s in series(name, f"0+{n}x60", le=le, **labels)
    ]


def wanted(values="3x60", track="stable"):
    return series("tfleet_model_version", values, model="m", track=track, component="monitor")


def replica(pod, *loaded, up="1x60", track="stable", status="success"):
    labels = {"pod": pod, "track": track, "component": "server"}
    name = ":tensorflow:cc:saved_model:load_attempt_count"
    loads = [
        series(name, v, model_path=f"/store/models/m/{n}", status=status, **labels)[0] for n, v in loaded
    ]
    return series("up", up, **labels) + loads


def embedded(version):
    labels = {"pod": "a", "track": "stable", "component": "server"}
    return series("up", "1x60", **labels) + series("tfleet_served_version", version, model_name="m", **labels)


def outcome(name, values):
    return series("tfleet_last_run_outcome", values, model="m", outcome=name)


V3 = STABLE | {"version": "3"}
# For each alert: the case, its series, and the labels that it fires with after 50 minutes, or None.
CASES = {
    "TfleetTrainingStalled": [
        ("the step stands still", worker(step="0+100x20 2000x40"), M),
        ("no step was ever taken", worker(step=None), M),
        ("training", worker(), None),
        ("a pause of ten minutes", worker(step="0+100x38 3800x22"), None),
        ("a step every eight minutes", worker(step=" ".join(f"{n}x7" for n in range(8))), None),
        ("the job has finished", worker("0+100x20 stale", "20x20 stale", "0x20 stale"), None),
    ],
    "TfleetRestartLoop": [
        ("a restart every two minutes", worker(restarts="0x35 1 1 2 2 3 3 4 4 5 5 6 6 7 7 8 8"), M),
        (
            "one restart, seen by four pods",
            [s for p in "abcd" for s in worker(restarts="0x45 1x15", pod=p)],
            None,
        ),
        ("two restarts", worker(restarts="0x42 1x3 2x15"), None),
        ("many restarts long ago", worker(restarts="0+1x8 8x52"), None),
    ],
    "TfleetCheckpointStale": [
        ("none is written", worker(age="0+60x60"), M),
        ("one every 20 minutes", worker(age="0+60x19 0+60x19 0+60x19"), None),
        ("the job has finished", worker(None, "0+60x40 stale", None), None),
    ],
    "TfleetRunFailed": [
        ("failed", wanted() + outcome("failed", "1x60"), M),
        ("killed", wanted() + outcome("failed", "0x60") + outcome("killed", "1x60"), M),
        ("killed and resumed", wanted() + outcome("killed", "0x40 1x3 0x17"), None),
        ("refused by the gate", wanted() + outcome("failed", "0x60") + outcome("refused", "1x60"), None),
        ("an experiment that never went live", outcome("failed", "1x60"), None),
    ],
    "TfleetErrorRate": [
        (
            "a bad canary beside much more good traffic",
            requests("stable", OK="0+9000x60") + requests("canary", OK="0+90x60", INVALID_ARGUMENT="0+10x60"),
            CANARY,
        ),
        ("nothing has ever succeeded", requests("stable", INTERNAL="0+10x60"), STABLE),
        ("one in a hundred", requests("stable", OK="0+99x60", INTERNAL="0+1x60"), None),
        ("a short burst", requests("stable", OK="0+99x60", INTERNAL="0x45 500x15"), None),
        ("no traffic", requests("stable", OK="5x60", INTERNAL="5x60"), None),
    ],
    "TfleetLatency": [
        ("a slow canary", latency("stable", 1000) + latency("canary", 900), CANARY),
        ("slow over REST", latency("stable", 900, "predict"), STABLE),
        ("one in 500 is slow", latency("stable", 998), None),
        ("slow status calls", latency("stable", 1000) + latency("stable", 0, ""), None),
    ],
    "TfleetModelNotServed": [
        ("no server at all", wanted(), V3),
        ("the servers are down", wanted() + replica("a", (3, "1x9 stale"), up="1x9 0x50"), V3),
        ("one replica is behind", wanted() + replica("a", (3, "1x60")) + replica("b", (2, "1x60")), V3),
        ("it failed to load", wanted() + replica("a", (3, "3x60"), status="fail"), V3),
        ("`tfleet serve` is behind", wanted() + embedded("2x60"), V3),
        (
            "the canary has no replica",
            wanted() + wanted("4x60", "canary") + replica("a", (3, "1x60")),
            CANARY | {"version": "4"},
        ),
        ("served", wanted() + replica("a", (2, "1x60"), (3, "1x60")) + replica("b", (3, "1x60")), None),
        ("served by `tfleet serve`", wanted() + embedded("3x60"), None),
        ("a rollout under way", wanted("2x48 3x12") + replica("a", (2, "1x60")), None),
        ("a new replica is starting", wanted() + replica("a", (3, "1x60")) + replica("b", up="0x60"), None),
    ],
    "TfleetMonitorDown": [
        ("down", series("up", "0x60", component="monitor"), {}),
        ("not deployed", worker(), {}),
        ("up", series("up", "1x60", component="monitor"), None),
    ],
}


def test_each_alert_has_cases_of_both_kinds():
    kinds = {alert: {labels is None for *_, labels in cases} for alert, cases in CASES.items()}
    assert kinds == {alert: {True, False} for alert in ALERTS}


def expected(alert, labels):
    summary = re.sub(r"{{ \$labels.(\w+) }}", lambda name: labels[name[1]], alert["annotations"]["summary"])
    return {"exp_labels": labels | alert["labels"], "exp_annotations": {"summary": summary}}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Debian's package prometheus")
@pytest.mark.parametrize("alert", CASES)
def test_fires_and_stays_quiet(alert, tmp_path):
    tests = []
    for name, inputs, labels in CASES[alert]:
        firing = [] if labels is None else [expected(ALERTS[alert], labels)]
        check = {"eval_time": "50m", "alertname": alert, "exp_alerts": firing}
        tests.append({"name": name, "interval": "1m", "input_series": inputs, "alert_rule_test": [check]})
    (path := tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
