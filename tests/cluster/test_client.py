"""The parts of `tfleet cluster` that need no cluster: archives, shares, and the first errors."""

import gzip
import io
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tfleet.cluster import archive, kube_api
from tfleet.cluster.canary import canary_replicas
from tfleet.cluster.waiting import wait_for
from tfleet.errors import InputError, TfleetError

file_sets = st.dictionaries(st.from_regex(r"(d/)?[aé ]{1,3}\.x", fullmatch=True), st.binary(), min_size=1)


def packed(files):
    stream = io.BytesIO()
    archive.pack(files, stream)
    return stream.getvalue()


@given(file_sets, st.floats(0, 1, exclude_max=True))
def test_files_arrive_whole_or_the_transfer_fails(files, cut):
    stream = packed(files)
    with tempfile.TemporaryDirectory() as folder:
        archive.unpack(io.BytesIO(stream), Path(folder))
        assert {name: path.read_bytes() for name, path in archive.contents(Path(folder), "top").items()} == {
            f"top/{name}": content for name, content in files.items()
        }
        with pytest.raises(TfleetError, match="did not arrive whole"):
            archive.unpack(io.BytesIO(stream[: int(len(stream) * cut)]), Path(folder))


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    link, stream = tarfile.TarInfo("link"), io.BytesIO()
    link.type, link.linkname = tarfile.SYMTYPE, ".."
    with tarfile.open(fileobj=stream, mode="w") as links:
        links.addfile(link)
    for content in (packed({"../escaped": b""}), gzip.compress(stream.getvalue())):
        with pytest.raises(TfleetError, match="Refused"):
            archive.unpack(io.BytesIO(content), tmp_path / "into")
    assert [path.name for path in tmp_path.rglob("*")] == ["into"]


def test_a_folder_goes_with_its_links_and_without_hidden_files(tmp_path):
    for name in ("images/cat/1.png", "images/.git/config", "images/.env", "elsewhere/2.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "images/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "images/cat/loop").symlink_to(tmp_path / "images")
    assert list(archive.contents(tmp_path / "images")) == ["images/cat/1.png", "images/dog/2.png"]


@given(st.integers(1, 200), st.integers(1, 50))
def test_a_canary_gets_as_much_of_its_share_as_it_can_and_no_more(stable, percent):
    try:
        count = canary_replicas(stable, percent)
    except InputError:
        count = 0
    assert 100 * count <= percent * (stable + count)
    assert 100 * (count + 1) > percent * (stable + count + 1)


def test_a_wait_ends_and_names_what_held_it_up():
    with pytest.raises(TfleetError, match=r"waiting for the pods\. Try that\.\n  pod a"):
        wait_for("the pods", lambda: ["pod a"], 0.1, "Try that.")


def test_with_no_cluster_it_offers_kind():
    command = [sys.executable, "-m", "tfleet", "cluster", "status"]
    done = subprocess.run(command, env={"KUBECONFIG": "/absent"}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "make kind-up" in done.stderr and "Traceback" not in done.stderr


def test_contexts_namespaces_and_a_cluster_that_is_down(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = {
            "current-context": "plain",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{closed.getsockname()[1]}"}}],
            "contexts": [
                {"name": "plain", "context": {"cluster": "c"}},
                {"name": "team", "context": {"cluster": "c", "namespace": "ml"}},
            ],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(settings))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        chosen = [kube_api.Cluster.connect(*given) for given in ((), ("team",), ("team", "other"))]
        assert [(c.context, c.namespace) for c in chosen] == [
            ("plain", "tfleet"),
            ("team", "ml"),
            ("team", "other"),
        ]
        with pytest.raises(InputError, match="'typo'"):
            kube_api.Cluster.connect("typo")
        with pytest.raises(kube_api.Unreachable, match="context plain"):
            chosen[0].get("jobs", "any")
