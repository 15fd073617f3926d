"""Applies the shipped manifests, changed only where a test cluster makes that necessary."""

import json
import os
from dataclasses import replace

import yaml

from tests.e2e.harness.cluster import eventually, finish
from tests.e2e.harness.tools import REPOSITORY
from tfleet.cluster import pods
from tfleet.cluster.settings import Settings

STOCK_IMAGE = "tensorflow/serving"
STABLE = "app.kubernetes.io/component=server,tfleet/track=stable"
SERVERS = {"kind": "Deployment", "labelSelector": "app.kubernetes.io/component=server"}
_CONTAINER = "/spec/template/spec/containers/0"
_EMBEDDED = ["serve", "--store=/store", "--config=$(MODEL_CONFIG)", "--host=0.0.0.0"]


def _patch(target, changes):
    steps = [{"op": "replace", "path": path, "value": value} for path, value in changes.items()]
    return {"target": target, "patch": json.dumps(steps)}


def _image(name, replacement):
    new_name, _, tag = replacement.rpartition(":")
    return {"name": name, "newName": new_name, "newTag": tag}


def overlay_of(cluster):
    return cluster.kubeconfig.parent / "overlay"


def install(cluster, server_image=None, door_image=None):
    """The images are the stock ones by default. Given the project's own, the servers are `tfleet serve`."""
    folder = overlay_of(cluster)
    folder.mkdir(exist_ok=True)
    overlay = {
        "resources": [os.path.relpath(REPOSITORY / "k8s/overlays/kind", folder)],
        # There is no GPU, so a job that is given a pretend one must fail in either image.
        "images": [_image("localhost/tfleet-gpu", Settings.image)],
        "patches": [_patch(SERVERS, {f"{_CONTAINER}/resources/limits/memory": "1500Mi"})],
    }
    for stock, image in ((STOCK_IMAGE, server_image), ("haproxy", door_image)):
        overlay["images"] += [_image(stock, image)] if image else []
    if server_image == Settings.image:
        changes = {f"{_CONTAINER}/command/3": "tfleet", f"{_CONTAINER}/args": _EMBEDDED}
        overlay["patches"].append(_patch(SERVERS, changes))
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    applied = cluster.run("kubectl", "apply", "-k", folder)
    assert "PodSecurity" not in applied.stderr, applied.stderr


def ready(cluster, selector=STABLE):
    staying = [pod for pod in cluster.get("pods", selector) if "deletionTimestamp" not in pod["metadata"]]
    return [pod for pod in staying if pods.condition(pod, "Ready")]


def wait_until_whole(cluster):
    """Two servers, two front doors and the admin pod."""
    selector = "app.kubernetes.io/component in (server, door, admin),tfleet/track!=canary"
    eventually(lambda: len(ready(cluster, selector)) == 5, 400, pause=1)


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

    def pod(self):
        selector = "batch.kubernetes.io/job-name=tfleet-toolbox"
        if not ready(self.cluster, selector):  # it has not begun, has been idle, or was lost with its node
            self.cluster.run("kubectl", "replace", "--force", "-f", "k8s/jobs/toolbox.yaml")
        return eventually(lambda: ready(self.cluster, selector))[0]

    def start(self, *command):
        name = self.pod()["metadata"]["name"]
        return self.cluster.start("kubectl", "-n", "tfleet", "exec", "-i", name, "--", *command)

    def run(self, *command):
        return finish(self.start(*command)).stdout

    def script(self, name, *arguments):
        """Starts one of the programs in in_pod/."""
        return self.start("python", "-c", (REPOSITORY / "tests/e2e/in_pod" / name).read_text(), *arguments)

    def ask(self, name, row, calls=1):
        return json.loads(finish(self.script("ask.py", name, json.dumps(row), calls)).stdout)
