"""Builds the project's image with no registry and no daemon, and hands its layers to containerd."""

import json
import os
import re
import shutil
import subprocess
import tarfile
import zlib
from pathlib import Path

from tests.e2e.harness.tools import CACHE, DEBS, REPOSITORY, sh
from tfleet.store.files import checksum

BASE = "localhost/tfleet-test-base:1"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
LAYOUT = CACHE / "oci"


def buildah_environment():
    """Keeps these images apart from the machine's own."""
    settings = CACHE / "storage.conf"
    settings.write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{CACHE}/buildah"\nrunroot = "{CACHE}/buildah-run"\n'
    )
    return os.environ | {"CONTAINERS_STORAGE_CONF": str(settings), "BUILDAH_ISOLATION": "chroot"}


def buildah(*arguments):
    return sh("buildah", *arguments, env=buildah_environment()).strip()


def _names():
    return buildah("images", "--format", "{{.Name}}:{{.Tag}}").split()


def build_base():
    """Debian with Python, from the machine's own mirror. It sleeps, so it is the pods' sandbox as well."""
    if BASE in _names():
        return
    mirror = sh("apt-get", "download", "--print-uris", "base-files").split("'")[1].partition("/pool/")[0]
    archive = CACHE / "base.tar"
    packages = "--include=python3,python3-venv,ca-certificates,libstdc++6"
    sh("mmdebstrap", "--variant=essential", packages, "bookworm", archive, mirror)
    container = buildah("from", "scratch")
    buildah("add", container, archive, "/")
    settings = ["PATH=/usr/local/bin:/usr/bin", f"SSL_CERT_FILE={CERTIFICATES}", f"PIP_CERT={CERTIFICATES}"]
    buildah("config", "--cmd", "sleep infinity", *(f"--env={setting}" for setting in settings), container)
    buildah("commit", "--rm", container, BASE)
    archive.unlink()


def build(target="image", *variables):
    """Runs the Makefile's own recipe, trusting the certificates that the machine trusts."""
    flags = f"--layers --pull-never --volume {CERTIFICATES}:{CERTIFICATES}:ro"
    settings = ["CONTAINER=buildah", f"BASE_IMAGE={BASE}", f"BUILD_FLAGS={flags}", *variables]
    sh("make", target, *settings, cwd=REPOSITORY, env=buildah_environment())
    buildah("rmi", "--prune")  # what this build has replaced


def build_server(binary):
    """The stock serving image's layout, around a tensorflow_model_server from elsewhere."""
    settings = os.environ.get("TF_MODEL_SERVER_ENV", "").split()  # KEY=VALUE ..., for a build that needs any
    return _around(binary, "/usr/bin/tensorflow_model_server", [f"--env={setting}" for setting in settings])


def build_door():
    """Debian's HAProxy, which stops on the same signal as in the stock image."""
    return _around(DEBS / "usr/sbin/haproxy", "/usr/local/bin/haproxy", ["--stop-signal=SIGUSR1"])


def _around(binary, path, settings):
    name = f"localhost/tfleet-test-program:{checksum(binary)[:12]}-{zlib.crc32(repr(settings).encode()):x}"
    if name not in _names():
        container = buildah("from", "--pull-never", BASE)
        buildah("copy", "--chmod", "755", container, binary, path)
        root = Path(buildah("mount", container))
        for library in re.findall(r"=> (/\S+)", sh("ldd", binary)):
            copy = root / os.path.normpath(library).lstrip("/")
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, copy)
        buildah("config", *settings, container)
        buildah("commit", "--rm", container, name)
    return name


def load(names, ctr):
    """Imports images, sending only the layers that containerd lacks. `ctr` is the command that reaches it."""
    (LAYOUT / "index.json").unlink(missing_ok=True)
    for name in names:
        # buildah's own push would compress every layer again, which takes a minute.
        places = [f"containers-storage:{name}", f"oci:{LAYOUT}:{name}"]
        sh("skopeo", "copy", "--dest-oci-accept-uncompressed-layers", *places, env=buildah_environment())
    index = json.loads((LAYOUT / "index.json").read_text())
    needed = set()
    for entry in index["manifests"]:
        entry["annotations"]["io.containerd.image.name"] = entry["annotations"][
            "org.opencontainers.image.ref.name"
        ]
        manifest = json.loads((LAYOUT / "blobs" / entry["digest"].replace(":", "/")).read_text())
        needed |= {part["digest"] for part in (entry, manifest["config"], *manifest["layers"])}
    (LAYOUT / "index.json").write_text(json.dumps(index))
    # Or containerd would collect the layers of an image that is replaced, while the new one needs them.
    for name in set(names) & set(sh(*ctr, "images", "list", "--quiet").split()):
        sh(*ctr, "images", "tag", "--force", name, f"{name}-before")
    present = set(sh(*ctr, "content", "list", "--quiet").split())
    with (
        subprocess.Popen(
            [*ctr, "images", "import", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as to,
        tarfile.open(fileobj=to.stdin, mode="w|", bufsize=1 << 20, copybufsize=1 << 20) as archive,
    ):
        for path in [
            "oci-layout",
            "index.json",
            *(f"blobs/{d.replace(':', '/')}" for d in needed - present),
        ]:
            archive.add(LAYOUT / path, path)
    if to.returncode:
        shutil.rmtree(LAYOUT)
        raise RuntimeError(f"containerd could not import {names}")
    known = sh(*ctr, "images", "list", "--quiet").split()
    if unused := set(known) - set(names):
        sh(*ctr, "images", "remove", "--sync", *unused)
    for blob in (LAYOUT / "blobs/sha256").iterdir():
        if f"sha256:{blob.name}" not in needed:
            blob.unlink()
