"""What is sent to a cluster, checked without one. tests/e2e applies the same to a real one."""

import base64
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tfleet.cluster import bundle, examples, manifests
from tfleet.cluster.launch import Launch, merged, read_patch
from tfleet.cluster.settings import Settings
from tfleet.errors import InputError
from tfleet.job import load_job
from tfleet.job.load import parse_yaml
from tfleet.names import MAX_LENGTH

ROOT = Path(__file__).parents[2]
RUN = PurePosixPath("/store/runs/m/1")
names = st.from_regex(rf"[a-z0-9]([a-z0-9_-]{{0,{MAX_LENGTH - 2}}}[a-z0-9])?", fullmatch=True)
needs_kubectl = pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")


def kustomize(folder):
    rendered = subprocess.run(["kubectl", "kustomize", folder], capture_output=True, check=True).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered)}


def worker_objects(name="m", **options):
    return manifests.workers(name, RUN, Launch("image:1", **options), "train-m", "0123456789")


def pod(job):
    return job["spec"]["template"]["spec"]


def assert_restricted(spec):
    assert spec["securityContext"]["runAsNonRoot"] and spec["securityContext"]["runAsUser"] > 0
    assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    for container in spec["containers"] + spec.get("initContainers", []):
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }


@pytest.fixture
def job_file(tmp_path):
    (tmp_path / "Données 1.csv").write_bytes("a,y\r\né,1\r\n".encode("latin-1"))
    (tmp_path / "model.py").write_text("import layers.dense\n")
    (tmp_path / "layers").mkdir()
    (tmp_path / "layers/__init__.py").touch()
    (tmp_path / "layers/dense.py").write_text("# $(HOME)\n")
    (tmp_path / "private.py").write_text("PASSWORD = 1\n")
    text = "data: {path: Données 1.csv, target: y, test: /store/datasets/t.csv}\nmodel: model.py:make\n"
    (tmp_path / "m.yaml").write_text(text, encoding="utf-8")
    return tmp_path / "m.yaml"


def test_every_pod_is_restricted_and_only_the_driver_has_a_token():
    driver = manifests.driver("m", RUN, Launch("image:1"), promote=True)
    others = [
        worker_objects()[-1],
        manifests.toolbox("image:1"),
        manifests.probe("p", "image:1", ["gpus"], deadline=1),
    ]
    for job in (driver, *others):
        assert_restricted(pod(job))
        assert pod(job)["automountServiceAccountToken"] == (job is driver)
        assert "ttlSecondsAfterFinished" in job["spec"]


def test_a_gpu_gang():
    policy, service, job = worker_objects(workers=4, gpus=2, cpu="8", memory="32Gi", queue="research")
    [container] = pod(job)["containers"]
    assert container["resources"]["limits"] == {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "2"}
    assert {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}} in pod(job)["volumes"]
    assert {"name": "shm", "mountPath": "/dev/shm"} in container["volumeMounts"]
    assert (job["spec"]["completionMode"], job["spec"]["completions"]) == ("Indexed", 4)
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "research"
    assert "suspend" not in job["spec"]  # without Kueue, nothing would ever start it
    assert service["spec"]["publishNotReadyAddresses"]
    assert pod(job)["subdomain"] == service["metadata"]["name"]
    peers = {"matchLabels": {manifests.JOB_LABEL: job["metadata"]["name"]}}
    assert (policy["spec"]["podSelector"], policy["spec"]["ingress"]) == (
        peers,
        [{"from": [{"podSelector": peers}]}],
    )


def test_cpu_and_memory_follow_the_gpus():
    def resources(**options):
        return pod(worker_objects(**options)[-1])["containers"][0].get("resources")

    assert resources() is None
    assert resources(gpus=8, cpu="20") == {
        "requests": {"cpu": "20", "memory": "64Gi", "nvidia.com/gpu": "8"},
        "limits": {"cpu": "20", "memory": "128Gi", "nvidia.com/gpu": "8"},
    }


@given(names, names)
def test_any_model_name_gives_valid_names_of_its_own(name, other):
    hostname = worker_objects(name, workers=1024)[-1]["metadata"]["name"] + "-1023"
    for label in (hostname, manifests.driver_name(name)):
        assert re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", label)
    for near in (other, name.replace("_", "-")):
        assert (manifests.driver_name(name) == manifests.driver_name(near)) == (name == near)


def test_the_driver_shares_a_patchs_secrets_but_not_its_gpu_nodes():
    environment = [{"name": "TOKEN", "value": "$(HOME)"}]
    container = {"name": "tfleet", "env": environment, "resources": {"limits": {"rdma/hca": 1}}}
    patch = {"spec": {"nodeSelector": {"pool": "gpu"}, "containers": [container]}}
    worker = pod(worker_objects(pod_patch=patch, gpus=1)[-1])
    assert worker["nodeSelector"] == {"pool": "gpu"}
    assert [each["name"] for each in worker["containers"][0]["env"]] == [
        "RENDEZVOUS",
        "INDEX",
        "POD_IP",
        "TOKEN",
    ]
    assert set(worker["containers"][0]["resources"]["limits"]) == {
        "rdma/hca",
        "nvidia.com/gpu",
        "cpu",
        "memory",
    }
    driver = pod(manifests.driver("m", RUN, Launch("image:1", gpus=1, pod_patch=patch), promote=True))
    assert "nodeSelector" not in driver and "resources" not in driver["containers"][0]
    assert environment[0] in driver["containers"][0]["env"]
    # Kubernetes turns $$ into $, and would have filled in $(HOME).
    assert f"--pod-patch={json.dumps(patch)}".replace("$", "$$") in driver["containers"][0]["args"]


def test_a_patch_merges_by_name_and_removes_with_null():
    base = {"items": [{"name": "a", "x": 1}], "gone": 1, "command": ["a"]}
    patch = {"items": [{"name": "a", "y": 2}, {"key": "k"}], "gone": None, "command": ["b"]}
    assert merged(base, patch) == {"items": [{"name": "a", "x": 1, "y": 2}, {"key": "k"}], "command": ["b"]}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        "nodeSelector: {a: b}",
        "spec: 3",
        "spec: {containers: [{name: other}]}",
        "spec: {containers: 1}",
        "spec: {containers: [{name: tfleet, volumeMounts: [/data]}]}",
        "spec: {",
    ],
)
def test_a_file_that_is_no_patch_is_refused(text, tmp_path):
    (tmp_path / "patch.yaml").write_text(text)
    with pytest.raises(InputError, match=r"patch\.yaml"):
        read_patch(tmp_path / "patch.yaml")


@pytest.mark.parametrize(
    "option", [{"cpu": "0"}, {"cpu": "four"}, {"memory": "16"}, {"memory": "16m"}, {"queue": "A b"}]
)
def test_a_bad_amount_is_refused(option):
    with pytest.raises(InputError, match=f"--{next(iter(option))} got"):
        Launch("image:1", **option)


@given(st.text() | st.sampled_from(["1e3", "007", "no", "y", "null", "True", "a: b", "a\n b \n", ".5", "~"]))
def test_text_stays_text_in_yaml(text):
    written = manifests.to_yaml([{"key": text}])
    assert yaml.safe_load(written) == parse_yaml(written, "test") == {"key": text}


def test_uploads_are_the_jobs_own_files_named_by_content(job_file):
    def plan():
        return bundle.uploads(load_job(job_file), Launch("image:1"))

    path, folders = plan()
    sent = sorted(name for files in folders.values() for name in files)
    assert sent == ["Données 1.csv", "job.yaml", "layers/__init__.py", "layers/dense.py", "model.py"]
    moved = yaml.safe_load(folders[path.parent]["job.yaml"])
    assert PurePosixPath(moved["data"]["path"][0]).parent in folders
    assert moved["data"]["test"] == ["/store/datasets/t.csv"]
    assert moved["model"].endswith("/model.py:make")
    (job_file.parent / "layers/dense.py").write_text("# changed\n")
    assert [list(folders[kept]) for kept in folders.keys() & plan()[1].keys()] == [["Données 1.csv"]]


def test_a_dry_run_needs_no_cluster_and_carries_the_files_unchanged(job_file):
    command = [sys.executable, "-m", "tfleet", "cluster", "train", job_file, "--dry-run", "--gpus", "1"]
    printed = subprocess.run(command, env={"KUBECONFIG": "/absent"}, capture_output=True, check=True).stdout
    config, job = yaml.safe_load_all(printed)
    content = {key: text.encode() for key, text in config["data"].items()}
    content |= {key: base64.b64decode(text) for key, text in config["binaryData"].items()}
    assert all(re.fullmatch(r"[A-Za-z0-9._-]+", key) for key in content)
    files = {
        f"/job/{item['path']}": content[item["key"]] for item in pod(job)["volumes"][-1]["configMap"]["items"]
    }
    [data] = yaml.safe_load(files["/job/job.yaml"])["data"]["path"]
    assert files[data] == (job_file.parent / "Données 1.csv").read_bytes()
    assert files["/job/layers/dense.py"] == b"# $(HOME)\n"
    assert (job["metadata"]["namespace"], pod(job)["containers"][0]["image"]) == (
        "tfleet",
        Settings.gpu_image,
    )


def test_a_changed_job_is_another_job_to_a_gitops_tool(job_file):
    def name(**options):
        return bundle.standalone(load_job(job_file), Launch("image:1", **options), "n", promote=True)[1][
            "metadata"
        ]["name"]

    first, again, wider = name(), name(), name(workers=2)
    (job_file.parent / "layers/dense.py").write_text("# changed\n")
    assert first == again and len({first, wider, name()}) == 3


def test_a_dry_run_refuses_data_that_no_manifest_holds(job_file):
    (job_file.parent / "Données 1.csv").write_bytes(b"\xff" * 200_000)
    with pytest.raises(InputError, match="tfleet cluster upload"):
        bundle.standalone(load_job(job_file), Launch("image:1"), "tfleet", promote=True)


def test_the_committed_jobs_are_what_the_code_renders():
    committed = {path.name: path.read_text() for path in (ROOT / "k8s/jobs").iterdir()}
    assert committed == examples.render(), "run `make manifests`"


def test_the_manifests_name_this_releases_images():
    settings = next(yaml.safe_load_all((ROOT / "k8s/base/settings.yaml").read_text()))["data"]
    assert settings == {
        "image": Settings.image,
        "gpuImage": Settings.gpu_image,
        "allowOpenWorkerPorts": "false",
    }
    [trainer] = re.findall(r"^tensorflow==(\d+\.\d+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    server = pod(yaml.safe_load((ROOT / "serving/server/deployment.yaml").read_text()))
    assert server["containers"][0]["image"].startswith(f"tensorflow/serving:{trainer}.")
    assert_restricted(server)
    ours = re.findall(r"image: (localhost\S+)", "".join(p.read_text() for p in ROOT.glob("[ks]*/*/*.yaml")))
    assert set(ours) == {Settings.image}


@needs_kubectl
@pytest.mark.parametrize("overlay", ["cpu", "gpu", "kind"])
def test_an_overlay_renders_both_tracks(overlay):
    objects = kustomize(ROOT / "k8s/overlays" / overlay)
    for track in ("stable", "canary"):
        assert "replicas" not in objects["Deployment", f"tfleet-{track}"]["spec"]
        [server] = pod(objects["Deployment", f"tfleet-{track}"])["containers"]
        assert [mount["subPath"] for mount in server["volumeMounts"] if mount["name"] == "store"] == [
            "models"
        ]
        assert (
            ("nvidia.com/gpu" in server["resources"]["limits"])
            == server["image"].endswith("-gpu")
            == (overlay == "gpu")
        )


@needs_kubectl
@pytest.mark.parametrize("component", [None, "tokens", "no-door"])
def test_clients_reach_the_front_door_alone_unless_a_team_opts_out(component, tmp_path):
    (tmp_path / "tfleet").symlink_to(ROOT)
    (tmp_path / "ours").mkdir()
    components = [f"../tfleet/k8s/components/{component}"] if component else []
    overlay = {"resources": ["../tfleet/k8s/overlays/cpu"], "components": components}
    (tmp_path / "ours/kustomization.yaml").write_text(json.dumps(overlay))
    objects, key = kustomize(tmp_path / "ours"), "app.kubernetes.io/component"
    policies = [each["spec"] for (kind, _), each in objects.items() if kind == "NetworkPolicy"]
    reached = {p["podSelector"]["matchLabels"].get(key) for p in policies if "tfleet/client" in str(p)}
    reached |= {
        objects["Service", f"tfleet-{name}"]["spec"]["selector"][key] for name in ("serving", "headless")
    }
    assert reached == {"server" if component == "no-door" else "door"}
    assert "Egress" in objects["NetworkPolicy", "tfleet-servers"]["spec"]["policyTypes"]
    assert not any(policy.get("egress") for policy in policies)
    for name in ("door", "admin"):
        assert_restricted(pod(objects["Deployment", f"tfleet-{name}"]))
    settings = {each["name"] for each in pod(objects["Deployment", "tfleet-door"])["containers"][0]["env"]}
    assert ({"TLS", "TOKENS"} <= settings) == (component == "tokens")


@needs_kubectl
def test_the_manuals_overlay_and_pod_patch(tmp_path):
    overlay, patch = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)
    (tmp_path / "patch.yaml").write_text(patch)
    assert "nodeSelector" in pod(worker_objects(pod_patch=read_patch(tmp_path / "patch.yaml"))[-1])
    (tmp_path / "tfleet").symlink_to(ROOT)
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/kustomization.yaml").write_text(overlay)
    objects = kustomize(tmp_path / "ours")
    assert objects["ConfigMap", "tfleet"]["data"]["gpuImage"] == "registry.example.com/tfleet-gpu:1"
    assert objects["PersistentVolumeClaim", "tfleet-store"]["spec"]["storageClassName"] == "nfs"
