"""Brings a job's files to the cluster, and points the job at them there."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from tfleet.cluster import archive, manifests
from tfleet.cluster.launch import CONTAINER, Launch, merged
from tfleet.cluster.manifests import STORE, Object
from tfleet.cluster.uploads import DATA, JOBS
from tfleet.errors import InputError
from tfleet.job import Job
from tfleet.job.code_files import source_files
from tfleet.names import name_from
from tfleet.store.files import checksum

JOB_FILE = "job.yaml"
UPLOADS = STORE / JOBS
DATASETS = STORE / DATA
MOUNTED = PurePosixPath("/job")
# `kubectl apply` keeps a copy of each object in an annotation, which holds 256 KB.
MAX_EMBEDDED_BYTES = 240_000

Place = Callable[[archive.Contents], PurePosixPath]
"""Decides the folder in the cluster for some files that belong together."""


def _relocated(
    job: Job, launch: Launch, place_data: Callable[[Path], PurePosixPath], place_code: Place
) -> bytes:
    """The job's text with the paths that it will have in a pod. Those on a pod's volumes stay as they are."""
    containers = launch.pod_patch.get("spec", {}).get("containers", [{}])
    volumes = [STORE, *(mount["mountPath"] for mount in containers[0].get("volumeMounts", []))]

    def is_local(path: Path) -> bool:
        return not any(path.is_relative_to(volume) for volume in volumes)

    fields: dict[str, Any] = job.model_dump(mode="json", exclude_unset=True)
    for part in ("path", "validation", "test"):
        if isinstance(paths := getattr(job.data, part), list):
            fields["data"][part] = [str(place_data(path) if is_local(path) else path) for path in paths]
    if job.model and is_local(job.model.path):
        folder = place_code(source_files(job))
        fields["model"] = f"{folder / job.model.path.name}:{job.model.function}"
    return manifests.to_yaml([fields]).encode()


def folder_for(files: archive.Contents, parent: PurePosixPath) -> PurePosixPath:
    """A folder named for its contents, so that files which have not changed are not sent again."""
    sums = {name: file.hex() if isinstance(file, bytes) else checksum(file) for name, file in files.items()}
    return parent / hashlib.sha256(json.dumps(sums, sort_keys=True).encode()).hexdigest()[:16]


def uploads(job: Job, launch: Launch) -> tuple[PurePosixPath, dict[PurePosixPath, archive.Contents]]:
    """The job file's path on the volume, and the folders that it needs there."""
    folders: dict[PurePosixPath, archive.Contents] = {}

    def place(files: archive.Contents) -> PurePosixPath:
        folder = folder_for(files, UPLOADS / job.name)
        folders[folder] = files
        return folder

    text = _relocated(job, launch, lambda path: place(archive.contents(path)) / path.name, place)
    return place({JOB_FILE: text}) / JOB_FILE, folders


def standalone(job: Job, launch: Launch, namespace: str, *, promote: bool) -> list[Object]:
    """Manifests that need nothing but `kubectl apply`: the driver's Job, and its files in a ConfigMap."""
    files: dict[str, Path | bytes] = {}

    def place_data(path: Path) -> PurePosixPath:
        archive.contents(path)  # refuses one that is not there
        if path.is_dir() or path.stat().st_size > MAX_EMBEDDED_BYTES:
            raise _too_large(str(path))
        name = ".".join(name_from(part) for part in path.name.split("."))
        name = f"{len(files)}-{name}" if name in files else name
        files[name] = path
        return MOUNTED / name

    def place_code(sources: archive.Contents) -> PurePosixPath:
        files.update(sources)
        return MOUNTED

    files[JOB_FILE] = _relocated(job, launch, place_data, place_code)
    driver = manifests.driver(job.name, MOUNTED / JOB_FILE, launch, promote=promote)
    # A Job runs once and cannot be changed, so a GitOps tool trains a changed job only under a new name.
    digest = folder_for(files | {"": json.dumps(driver).encode()}, MOUNTED).name[:8]
    driver["metadata"] |= {"name": f"train-{job.name.replace('_', '-')}-{digest}", "namespace": namespace}
    config: Object = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": driver["metadata"]}
    items: list[Object] = []
    for name, source in files.items():
        content = source if isinstance(source, bytes) else source.read_bytes()
        key = name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else f"{len(items)}.{name_from(name)}"
        items.append({"key": key, "path": name})
        if content.isascii():  # readable; anything else goes byte for byte, whatever its encoding
            config.setdefault("data", {})[key] = content.decode()
        else:
            config.setdefault("binaryData", {})[key] = base64.b64encode(content).decode()
    if len(json.dumps(config)) > MAX_EMBEDDED_BYTES:
        raise _too_large("This job's data and code")
    mounted = {"name": driver["metadata"]["name"], "items": items}
    mount = {"name": CONTAINER, "volumeMounts": [{"name": "job", "mountPath": str(MOUNTED)}]}
    volume = {"volumes": [{"name": "job", "configMap": mounted}], "containers": [mount]}
    return [config, merged(driver, {"spec": {"template": {"spec": volume}}})]


def _too_large(what: str) -> InputError:
    return InputError(
        f"{what} cannot go into a manifest, which holds {MAX_EMBEDDED_BYTES // 1000} KB and no folders. "
        f"Put the data on the volume with `tfleet cluster upload`, and name it by its path under {STORE}."
    )
