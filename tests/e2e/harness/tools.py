"""Installs the programs of the sealed cluster, on Debian and as root, and keeps them between runs."""

import os
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
CACHE = Path(os.environ.get("TFLEET_TEST_CACHE", "~/.cache/tfleet-cluster")).expanduser()
CONDA, DEBS = CACHE / "conda", CACHE / "debs"
PATH = os.pathsep.join(map(str, [CONDA / "bin", DEBS / "usr/bin", DEBS / "usr/sbin", os.environ["PATH"]]))
KUBERNETES = "1.34"
INSTALLED = [
    *("buildah", "skopeo", "mmdebstrap", "iproute2", "iptables", "openssl"),
    # The libraries of the programs below.
    *("libfuse3-3", "libmfsio1", "libpcap0.8", "liblua5.3-0", "libopentracing-c-wrapper0"),
    *("libntirpc4.3", "liburcu8", "libwbclient0", "libnfsidmap1", "libdbus-1-3"),
]
# Only unpacked: installing these would start daemons on the host.
UNPACKED = [
    *("containerd", "runc", "containernetworking-plugins", "haproxy"),
    *("moosefs-master", "moosefs-chunkserver", "moosefs-client"),
    *("user-mode-linux", "nfs-ganesha", "nfs-ganesha-vfs", "busybox"),
]


def sh(*command, **options):
    """Runs a command that must succeed, and returns what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(
            f"{done.args} exited {done.returncode}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
        )
    return done.stdout


def can_install():
    return not os.geteuid() and shutil.which("apt-get")


def install_debian_packages():
    unpacked = DEBS / "packages"
    missing = subprocess.run(["dpkg", "--status", *INSTALLED], capture_output=True).returncode
    if not missing and unpacked.exists() and unpacked.read_text().split() == UNPACKED:
        return
    # Another source's failure is no reason to stop; a missing package is, below.
    subprocess.run(["apt-get", "update", "-qq"], capture_output=True)
    quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    sh("apt-get", "install", "-y", "--no-install-recommends", *INSTALLED, env=quiet)
    shutil.rmtree(DEBS, ignore_errors=True)
    DEBS.mkdir(parents=True)
    sh("apt-get", "download", *UNPACKED, cwd=DEBS)
    for package in DEBS.glob("*.deb"):
        sh("dpkg", "-x", package, DEBS)
        package.unlink()
    unpacked.write_text(" ".join(UNPACKED))


def install():
    if not can_install() or not shutil.which("micromamba"):
        raise RuntimeError(
            "The cluster tests need kind with Docker or Podman running, "
            "or else root on Debian with micromamba installed."
        )
    install_debian_packages()
    if not (CONDA / "bin/coredns").exists():
        parts = [f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node", "client")]
        channel = ["--override-channels", "-c", "conda-forge"]
        sh("micromamba", "create", "-y", "-p", CONDA, *channel, *parts, "etcd", "coredns")
