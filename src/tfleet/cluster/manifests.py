"""The Jobs that tfleet starts. Every pod passes Pod Security `restricted`, with a read-only root."""

import json
import zlib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

import yaml

from tfleet.cluster.launch import CONTAINER, Launch, merged, without_placement

Object = dict[str, Any]

STORE = PurePosixPath("/store")
IN_POD = ["python", "-m", "tfleet.cluster"]
GPU = "nvidia.com/gpu"
MODEL_LABEL = "tfleet/model"
JOB_LABEL = "batch.kubernetes.io/job-name"
UID_LABEL = "batch.kubernetes.io/controller-uid"
STABLE, CANARY, DOOR, ADMIN = (f"tfleet-{name}" for name in ("stable", "canary", "door", "admin"))
WORKER_PORT = 2222
METRICS_PORT = 9400
DRIVER_VERDICTS = [1, 2, 3]  # exit codes that another attempt would only repeat
WORKER_VERDICTS = [2, 4]
_CLIENT = {"metadata": {"labels": {"tfleet/client": "true"}}}
_STARTS_JOBS = {"spec": {"serviceAccountName": "tfleet-driver", "automountServiceAccountToken": True}}
_SMALL = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "2", "memory": "2Gi"}}
# What a worker gets for each GPU, without --cpu and --memory: cores, then GiB.
_FOR_EACH_GPU = {"requests": (2, 8), "limits": (4, 16)}
# By default a pod stays five minutes on a node that is lost.
_LEAVES_LOST_NODE = {
    "spec": {
        "tolerations": [
            {
                "key": f"node.kubernetes.io/{key}",
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 5,
            }
            for key in ("unreachable", "not-ready")
        ]
    }
}
_DISRUPTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}


def labels(component: str, model: str | None = None) -> dict[str, str]:
    common = {"app.kubernetes.io/name": "tfleet", "app.kubernetes.io/component": component}
    return common | ({MODEL_LABEL: model} if model else {})


def driver_name(model: str) -> str:
    """One name for each model, so that the cluster itself refuses a second training of it."""
    if "_" not in model:
        return f"train-{model}"
    return f"train-{model.replace('_', '-')}-{zlib.crc32(model.encode()):08x}"  # a_b is not a-b


def owned_by(job: str, uid: str) -> list[Object]:
    return [{"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": uid}]


def _container(**fields: Any) -> Object:
    return {"spec": {"containers": [{"name": CONTAINER, **fields}]}}


def _field(name: str, path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def _exit_rule(action: str, codes: list[int]) -> Object:
    return {"action": action, "onExitCodes": {"containerName": CONTAINER, "operator": "In", "values": codes}}


def _literal(text: object) -> str:
    return str(text).replace("$", "$$")  # or Kubernetes would expand $(NAME) in a user's text


def _job(metadata: Object, image: str, command: list[str], changes: Iterable[Object], **spec: Any) -> Object:
    container = {
        "name": CONTAINER,
        "image": image,
        "command": command,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "store", "mountPath": str(STORE)}, {"name": "tmp", "mountPath": "/tmp"}],
    }
    template = {
        "metadata": {"labels": metadata["labels"]},
        "spec": {
            "restartPolicy": "Never",
            "serviceAccountName": "tfleet",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 1000,
                "runAsGroup": 1000,
                "fsGroup": 1000,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [
                {"name": "store", "persistentVolumeClaim": {"claimName": "tfleet-store"}},
                {"name": "tmp", "emptyDir": {}},
            ],
        },
    }
    for change in changes:
        template = merged(template, change)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": spec | {"template": template},
    }


def _resources(**amounts: str | None) -> Object:
    given = {name: amount for name, amount in amounts.items() if amount}
    return _container(resources={"requests": given, "limits": given}) if given else {}


def _gpus(count: int) -> Object:
    if not count:
        return {}
    toleration = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
    return merged({"spec": {"tolerations": [toleration]}}, _resources(**{GPU: str(count)}))


def _room_for(gpus: int) -> Object:
    amounts = {
        kind: {"cpu": str(cores * gpus), "memory": f"{gib * gpus}Gi"}
        for kind, (cores, gib) in _FOR_EACH_GPU.items()
    }
    return _container(resources=amounts) if gpus else {}


def toolbox(image: str, pod_patch: Object | None = None) -> Object:
    """A pod in which to run commands on the store. It ends by itself once none has run for a while."""
    metadata = {"generateName": "tfleet-toolbox-", "labels": labels("toolbox")}
    changes = [_CLIENT, _container(resources=_SMALL), without_placement(pod_patch or {})]
    return _job(metadata, image, [*IN_POD, "idle"], changes, backoffLimit=0, ttlSecondsAfterFinished=0)


def checker(image: str) -> Object:
    """`tfleet cluster check`, for someone who has only kubectl."""
    metadata = {"name": "tfleet-check", "labels": labels("check")}
    changes = [_STARTS_JOBS, _container(resources=_SMALL)]
    return _job(metadata, image, [*IN_POD, "check"], changes, backoffLimit=0, ttlSecondsAfterFinished=3600)


def probe(name: str, image: str, arguments: list[str], *, gpus: int = 0, deadline: int) -> Object:
    """One of the pods of a check, on another node than the rest where there is one."""
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels("probe")}}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]
    }
    changes = [
        _container(resources=_SMALL),
        {"spec": {"affinity": {"podAntiAffinity": preferred}}},
        _gpus(gpus),
    ]
    if arguments[0] == "hold":
        changes.append(_container(readinessProbe={"tcpSocket": {"port": WORKER_PORT}, "periodSeconds": 1}))
    metadata = {"name": name, "labels": labels("probe")}
    command = ["python", "-m", "tfleet.cluster.probe", *arguments]
    limits = {"backoffLimit": 0, "activeDeadlineSeconds": deadline, "ttlSecondsAfterFinished": 60}
    return _job(metadata, image, command, changes, **limits)


def driver(model: str, job_file: PurePosixPath, launch: Launch, *, promote: bool) -> Object:
    """The CPU pod that prepares the data, starts the workers, and exports, judges and publishes."""
    options = {
        "image": launch.image,
        "workers": launch.workers,
        "gpus": launch.gpus,
        "cpu": launch.cpu,
        "memory": launch.memory,
        "queue": launch.queue,
        "start-deadline": launch.start_deadline,
        "pod-patch": json.dumps(launch.pod_patch) if launch.pod_patch else None,
    }
    arguments = [job_file, *(f"--{key}={value}" for key, value in options.items() if value is not None)]
    arguments += [] if promote else ["--no-promote"]
    arguments += ["--default-name"] if launch.default_name else []
    environment = [
        _field("DRIVER_JOB", f"metadata.labels['{JOB_LABEL}']"),
        _field("DRIVER_UID", f"metadata.labels['{UID_LABEL}']"),
    ]
    changes: list[Object] = [
        _CLIENT,
        _STARTS_JOBS,
        _LEAVES_LOST_NODE,
        _container(args=[_literal(argument) for argument in arguments], env=environment),
        _resources(memory=launch.memory),
        without_placement(launch.pod_patch),
    ]
    rules = [_DISRUPTED, _exit_rule("FailJob", DRIVER_VERDICTS), _exit_rule("Ignore", [143])]
    return _job(
        {"name": driver_name(model), "labels": labels("driver", model)},
        launch.image,
        [*IN_POD, "drive"],
        changes,
        backoffLimit=2,
        podFailurePolicy={"rules": rules},
        ttlSecondsAfterFinished=86400,
    )


def workers(
    model: str, run: PurePosixPath, launch: Launch, driver_job: str, driver_uid: str, fence: str = ""
) -> list[Object]:
    """The workers' network policy, headless Service and Indexed Job, which the driver's Job owns."""
    name = f"workers-{model.replace('_', '-')}-{driver_uid[:5]}"
    metadata = {
        "name": name,
        "labels": labels("worker", model),
        "ownerReferences": owned_by(driver_job, driver_uid),
    }
    peers = {"matchLabels": {JOB_LABEL: name}}
    policy = {
        "podSelector": peers,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": peers}]}],
    }
    service = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": peers["matchLabels"]}
    command = [
        *("python", "-m", "tfleet.supervise", _literal(run)),
        *(
            "--rendezvous",
            "$(RENDEZVOUS)",
            "--index",
            "$(INDEX)",
            "--size",
            str(launch.workers),
            "--host",
            "$(POD_IP)",
        ),
        *("--gpus", str(launch.gpus), "--metrics-port", str(METRICS_PORT)),
        # The driver's deadline comes first, because it can say why a pod is missing.
        *("--start-deadline", str(launch.start_deadline + 60)),
        *(("--fence", fence) if fence else ()),
    ]
    environment = [
        _field("RENDEZVOUS", f"metadata.labels['{UID_LABEL}']"),
        _field("INDEX", "metadata.annotations['batch.kubernetes.io/job-completion-index']"),
        _field("POD_IP", "status.podIP"),
    ]
    # NCCL passes gradients through /dev/shm, of which a container has only 64 MB.
    shared_memory = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": f"{max(launch.gpus, 1)}Gi"}}
    changes = [
        {"spec": {"subdomain": name, "terminationGracePeriodSeconds": 60, "volumes": [shared_memory]}},
        _container(
            env=environment,
            ports=[{"name": "metrics", "containerPort": METRICS_PORT}],
            volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}],
        ),
        _LEAVES_LOST_NODE,
        _room_for(launch.gpus),
        _resources(cpu=launch.cpu, memory=launch.memory),
        _gpus(launch.gpus),
        launch.pod_patch,
    ]
    # A pod that was killed is replaced, however often. The driver stops one that ran out of memory.
    rules = [_DISRUPTED, _exit_rule("FailJob", WORKER_VERDICTS), _exit_rule("Ignore", [137, 143])]
    job = _job(
        metadata,
        launch.image,
        command,
        changes,
        completionMode="Indexed",
        completions=launch.workers,
        parallelism=launch.workers,
        backoffLimitPerIndex=2,
        maxFailedIndexes=0,
        podFailurePolicy={"rules": rules},
        ttlSecondsAfterFinished=3600,
    )
    if launch.queue:
        job["metadata"] = merged(metadata, {"labels": {"kueue.x-k8s.io/queue-name": launch.queue}})
    return [
        {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": policy},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        job,
    ]


def to_yaml(objects: Iterable[Object]) -> str:
    # Through JSON, so that shared parts are written out and not as YAML aliases.
    return yaml.dump_all(json.loads(json.dumps(list(objects))), Dumper=_Dumper, sort_keys=False, width=110)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # kubectl's YAML reads more words as numbers and booleans than this one does: 1e3, 0o7, y and n.
        plain = (data[:1].isalpha() and len(data) > 1) or data.startswith(("/", "--"))
        return self.represent_scalar(
            "tag:yaml.org,2002:str", data, "|" if "\n" in data else "" if plain else '"'
        )


_Dumper.add_representer(str, _Dumper.represent_str)
