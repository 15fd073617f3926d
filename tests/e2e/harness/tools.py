"""Installs the programs of the sealed node, on Debian and as root, and keeps them between runs."""

import os
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
CACHE = Path(os.environ.get("TFLEET_TEST_CACHE", "~/.cache/tfleet-cluster")).expanduser()
CONDA, DEBS = CACHE / "conda", CACHE / "debs"
PATH = os.pathsep.join(map(str, [CONDA / "bin", DEBS / "usr/bin", DEBS / "usr/sbin", os.environ["PATH"]]))
KUBERNETES = "1.34"
# Program: the Debian package that has it.
INSTALLED = {
    "buildah": "buildah",
    "skopeo": "skopeo",
    "mmdebstrap": "mmdebstrap",
    "ip": "iproute2",
    "iptables": "iptables",
    "openssl": "openssl",
}
# Only unpacked: installing containerd would start a daemon on the host.
UNPACKED = ["containerd", "runc", "containernetworking-plugins"]


def sh(*command, **options):
    """Runs a command that must succeed, and returns what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(
            f"{done.args} exited {done.returncode}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
        )
    return done.stdout


def install():
    if os.geteuid() or not shutil.which("apt-get") or not shutil.which("micromamba"):
        raise RuntimeError(
            "The cluster tests need kind with Docker or Podman running, "
            "or else root on Debian with micromamba installed."
        )
    missing = [package for program, package in INSTALLED.items() if not shutil.which(program)]
    if missing or not DEBS.exists():
        # Another source's failure is no reason to stop; a missing package is, below.
        subprocess.run(["apt-get", "update", "-qq"], capture_output=True)
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        sh("apt-get", "install", "-y", "--no-install-recommends", *missing, env=quiet)
    if not DEBS.exists():
        staging = CACHE / "debs.partial"
        staging.mkdir(parents=True, exist_ok=True)
        sh("apt-get", "download", *UNPACKED, cwd=staging)
        for package in staging.glob("*.deb"):
            sh("dpkg", "-x", package, staging)
            package.unlink()
        staging.rename(DEBS)
    if not (CONDA / "bin/coredns").exists():
        parts = [f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node", "client")]
        channel = ["--override-channels", "-c", "conda-forge"]
        sh("micromamba", "create", "-y", "-p", CONDA, *channel, *parts, "etcd", "coredns")
