"""k8s/monitoring, against the rest of k8s/."""

import json
import re
import runpy
import shutil
import subprocess
from pathlib import PurePosixPath

import pytest
import yaml

from tests.cluster.test_manifests import assert_restricted
from tests.support import ROOT
from tfleet.cluster import manifests
from tfleet.cluster.launch import Launch

FOLDER = ROOT / "k8s/monitoring"


def test_the_dashboard_and_the_operators_resources_are_up_to_date():
    for path, text in runpy.run_path(str(FOLDER / "render.py"))["rendered"]().items():
        assert path.read_text() == text, "run `python k8s/monitoring/render.py`"


def test_the_manual_names_every_alert():
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"`(Tfleet\w+)`", manual)) == set(
        re.findall(r"alert: (\w+)", (FOLDER / "rules.yaml").read_text())
    )


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """What the manual's overlay gives."""
    if not shutil.which("kubectl"):
        pytest.skip("needs kubectl")
    root = tmp_path_factory.mktemp("overlay")
    for name in ("k8s", "serving"):
        shutil.copytree(ROOT / name, root / name)
    [overlay] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)
    (folder := root / "k8s/overlays/mine").mkdir()
    (folder / "kustomization.yaml").write_text(overlay)
    built = subprocess.run(["kubectl", "kustomize", folder], capture_output=True, check=True).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(built)}


def test_the_overlay_gives_a_restricted_exporter_the_dashboard_and_the_rules(objects):
    pod = objects["Deployment", "tfleet-monitor"]["spec"]["template"]["spec"]
    assert_restricted(pod)
    assert pod["containers"][0]["image"] == objects["ConfigMap", "tfleet"]["data"]["image"]
    assert pod["containers"][0]["volumeMounts"] == [
        {"name": "store", "mountPath": "/store", "readOnly": True}
    ]
    assert json.loads(objects["ConfigMap", "tfleet-dashboard"]["data"]["tfleet.json"])["panels"]
    assert objects["PrometheusRule", "tfleet"]["spec"] == yaml.safe_load((FOLDER / "rules.yaml").read_text())
    assert {
        each["metadata"].get("namespace") for (kind, _), each in objects.items() if kind != "Namespace"
    } == {"tfleet"}


def test_every_kind_of_pod_has_one_port_that_is_scraped_and_open_to_prometheus(objects):
    *_, workers = manifests.workers(
        "m", PurePosixPath("/store/runs/m/1"), Launch("image"), "train-m", "12345"
    )
    templates = [
        each["spec"]["template"]
        for each in (*objects.values(), workers)
        if "template" in each.get("spec", {})
        and each["metadata"]["name"] not in (manifests.DOOR, manifests.ADMIN)
    ]
    monitor = objects["PodMonitor", "tfleet"]["spec"]
    scraped = {endpoint["port"] for endpoint in monitor["podMetricsEndpoints"]}
    rules = [
        (o["spec"]["podSelector"], rule)
        for (kind, _), o in objects.items()
        if kind == "NetworkPolicy"
        for rule in o["spec"].get("ingress", [])
    ]

    def selects(selector, labels):
        listed = all(labels[part["key"]] in part["values"] for part in selector.get("matchExpressions", []))
        return listed and selector["matchLabels"].items() <= labels.items()

    assert len(templates) == 4
    for template in templates:
        labels, ports = template["metadata"]["labels"], template["spec"]["containers"][0]["ports"]
        [port] = [port["containerPort"] for port in ports if port["name"] in scraped]
        assert selects(monitor["selector"], labels)
        assert any(
            selects(selector, labels)
            and {"port": port} in rule["ports"]
            and "prometheus" in str(rule["from"])
            for selector, rule in rules
        )
