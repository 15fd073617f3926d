"""How a training asks for its pods."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from tfleet.errors import InputError
from tfleet.job.load import parse_yaml

CONTAINER = "tfleet"
START_DEADLINE = 900
MAX_PATCH_BYTES = 1 << 15
_FORMS = {
    "cpu": (r"(?=.*[1-9])(\d+(\.\d+)?|\d+m)", "a number of cores, such as 4 or 500m"),
    "memory": (r"(?=.*[1-9])\d+(\.\d+)?[MGT]i?", "a size with its unit, such as 16Gi"),
    "queue": (r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", "the name of a Kueue LocalQueue"),
    "image": (r"\w[\w.:/@+-]*", "an image's name, such as registry.example.com/tfleet:1"),
}


@dataclass(frozen=True)
class Launch:
    image: str
    workers: int = 1  # pods
    gpus: int = 0  # in each pod
    cpu: str | None = None
    memory: str | None = None
    queue: str | None = None
    start_deadline: int = START_DEADLINE
    pod_patch: dict[str, Any] = field(default_factory=dict)
    default_name: bool = False  # the model was named for its data file, and must not be another file's

    def __post_init__(self) -> None:
        for option, (pattern, expected) in _FORMS.items():
            value = getattr(self, option)
            if value is not None and not re.fullmatch(pattern, value):
                raise InputError(f"--{option} got {value!r}. Expected {expected}.")

    @property
    def opens_ports(self) -> bool:
        """There is a worker process for each GPU, and any two talk through ports."""
        return self.workers * max(self.gpus, 1) > 1


def read_patch(path: Path) -> dict[str, Any]:
    """A file with part of a pod template."""
    if not path.is_file() or path.stat().st_size > MAX_PATCH_BYTES:
        raise InputError(f"--pod-patch got {path}. Expected a YAML file of up to {MAX_PATCH_BYTES >> 10} KB.")
    patch = parse_yaml(path.read_bytes(), str(path))
    example = {
        "spec": {"containers": [{"name": CONTAINER, "env": [{"name": "NCCL_DEBUG", "value": "INFO"}]}]}
    }
    if not _is_template(patch):
        raise InputError(
            f"{path} is not a pod patch. Expected a pod's `metadata` or `spec`, with at most one container, "
            f"named {CONTAINER}:\n{yaml.safe_dump(example, sort_keys=False)}"
        )
    return patch


def _is_template(patch: Any) -> bool:
    if not isinstance(patch, dict) or not patch or set(patch) - {"metadata", "spec"}:
        return False
    if not all(isinstance(part, dict) for part in patch.values()):
        return False
    match patch.get("spec", {}).get("containers", [{"name": CONTAINER}]):
        case [{"name": name} as container]:  # any other would keep the pod from finishing
            mounts = container.get("volumeMounts", [])
            return name == CONTAINER and isinstance(mounts, list) and all(map(_is_mount, mounts))
    return False


def _is_mount(mount: Any) -> bool:
    return isinstance(mount, dict) and isinstance(mount.get("mountPath"), str)


def merged(base: Any, patch: Any) -> Any:
    """Merges maps by key and lists by their items' names. Other items are added, and null removes a key."""
    if isinstance(base, dict) and isinstance(patch, dict):
        both = base | {key: merged(base.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in both.items() if value is not None}
    if isinstance(base, list) and isinstance(patch, list) and all(isinstance(i, dict) for i in base + patch):
        items = list(base)
        for item in patch:
            same = [n for n, old in enumerate(base) if "name" in item and _identity(old) == _identity(item)]
            if same:
                items[same[0]] = merged(items[same[0]], item)
            else:
                items.append(item)
        return items
    return patch


def _identity(item: dict[str, Any]) -> Any:
    return item.get("mountPath") or item.get("name")  # one volume may be mounted in several places


def without_placement(patch: dict[str, Any]) -> dict[str, Any]:
    """What a CPU pod shares of the workers' patch: what the user's code needs, but not the GPU nodes."""
    spec = patch.get("spec", {})
    shared = {key: spec[key] for key in ("volumes", "imagePullSecrets", "securityContext") if key in spec}
    kept = ("name", "env", "envFrom", "volumeMounts", "imagePullPolicy", "securityContext")
    containers = [{key: each[key] for key in kept if key in each} for each in spec.get("containers", [])]
    return {"spec": shared | {"containers": containers}}
