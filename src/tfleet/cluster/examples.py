"""Renders k8s/jobs from the code that `tfleet cluster` itself uses: `make manifests`."""

import sys
from pathlib import Path

from tfleet.cluster import manifests
from tfleet.cluster.kube_api import DEFAULT_NAMESPACE
from tfleet.cluster.launch import Launch
from tfleet.cluster.settings import Settings


def render() -> dict[str, str]:
    toolbox = manifests.toolbox(Settings.image)
    del toolbox["metadata"]["generateName"]
    toolbox["metadata"] |= {"name": "tfleet-toolbox"}
    job_file = manifests.STORE / "jobs/example/job.yaml"
    driver = manifests.driver("example", job_file, Launch(Settings.image, workers=2), promote=True)
    purposes = {
        "toolbox.yaml": (
            toolbox,
            "A pod in which to run `tfleet` on the store. It ends after 15 idle minutes.",
        ),
        "check.yaml": (manifests.checker(Settings.image), "Tests the volume, NetworkPolicy and GPUs."),
        "train.yaml": (driver, f"Trains the job in {job_file} on two pods, which it starts itself."),
    }
    texts = {}
    for name, (job, purpose) in purposes.items():
        job["metadata"]["namespace"] = DEFAULT_NAMESPACE
        texts[name] = f"# {purpose}\n# Written by `make manifests`. docs/cluster.md shows its use.\n"
        texts[name] += manifests.to_yaml([job])
    return texts


if __name__ == "__main__":
    for name, text in render().items():
        Path(sys.argv[1], name).write_text(text)
