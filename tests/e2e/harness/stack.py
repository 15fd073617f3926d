"""Applies the shipped manifests, changed only where a test cluster makes that necessary."""

import json
import os
from dataclasses import replace

import yaml

from tests.e2e.harness.cluster import eventually, finish
from tests.e2e.harness.tools import REPOSITORY
from tfleet.cluster.settings import Settings

STOCK_IMAGE = "tensorflow/serving"
STABLE = "app.kubernetes.io/component=server,tfleet/track=stable"
_CONTAINER = "/spec/template/spec/containers/0"
_EMBEDDED = [
    "--store=/store",
    "--config=$(MODEL_CONFIG)",
    "--host=0.0.0.0",
    "--port=8500",
    "--rest-port=8501",
]


def _patch(target, changes):
    steps = [{"op": "replace", "path": path, "value": value} for path, value in changes.items()]
    return {"target": target, "patch": json.dumps(steps)}


def _image(name, replacement):
    new_name, _, tag = replacement.rpartition(":")
    return {"name": name, "newName": new_name, "newTag": tag}


def install(cluster, server_image=None):
    """The servers are the stock image by default, and `tfleet serve` given the project's own."""
    folder = cluster.kubeconfig.parent / "overlay"
    folder.mkdir(exist_ok=True)
    overlay = {
        "resources": [os.path.relpath(REPOSITORY / "k8s/overlays/kind", folder)],
        # There is no GPU, so a job that is given a pretend one must fail in either image.
        "images": [_image("localhost/tfleet-gpu", Settings.image)],
        "patches": [
            _patch({"kind": "HorizontalPodAutoscaler"}, {"/spec/minReplicas": 3, "/spec/maxReplicas": 3})
        ],
    }
    if server_image:
        overlay["images"].append(_image(STOCK_IMAGE, server_image))
    if server_image == Settings.image:
        changes = {f"{_CONTAINER}/command": ["tfleet", "serve"], f"{_CONTAINER}/args": _EMBEDDED}
        overlay["patches"].append(_patch({"kind": "Deployment"}, changes))
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    applied = cluster.run("kubectl", "apply", "-k", folder)
    assert "Warning" not in applied.stderr, applied.stderr  # as Pod Security gives for a Deployment


def ready_servers(cluster):
    pods = cluster.get("pods", STABLE)
    return [pod for pod in pods if any(each["ready"] for each in pod["status"].get("containerStatuses", []))]


def wait_for_servers(cluster):
    eventually(lambda: len(ready_servers(cluster)) == 3, 300, pause=1)


def as_submitter(cluster):
    """The cluster, where every command but its `kubectl` method has only the shipped submitter's Role."""
    cluster.kubectl("create", "serviceaccount", "submitter")
    binding = ["--role=tfleet-submitter", "--serviceaccount=tfleet:submitter"]
    cluster.kubectl("create", "rolebinding", "submitter", *binding)
    settings = yaml.safe_load(cluster.kubectl("config", "view", "--raw", "--minify"))
    settings["users"][0]["user"] = {
        "token": cluster.kubectl("create", "token", "submitter", "--duration=3h").strip()
    }
    path = cluster.kubeconfig.with_name("submitter")
    path.write_text(yaml.safe_dump(settings))
    return replace(cluster, kubeconfig=path, administrator=cluster.kubeconfig)


class Toolbox:
    """The pod of k8s/jobs/toolbox.yaml."""

    def __init__(self, cluster):
        self.cluster = cluster
        cluster.run("kubectl", "apply", "-f", "k8s/jobs/toolbox.yaml")
        cluster.run(
            "kubectl", "-n", "tfleet", "wait", "--for=jsonpath={.status.ready}=1", "job/tfleet-toolbox"
        )

    def start(self, *command):
        return self.cluster.start(
            "kubectl", "-n", "tfleet", "exec", "-i", "job/tfleet-toolbox", "--", *command
        )

    def run(self, *command):
        return finish(self.start(*command)).stdout

    def script(self, name, *arguments):
        """Starts one of the programs in in_pod/."""
        return self.start("python", "-c", (REPOSITORY / "tests/e2e/in_pod" / name).read_text(), *arguments)

    def ask(self, name, row, calls=1):
        return json.loads(finish(self.script("ask.py", name, json.dumps(row), calls)).stdout)
