"""The store on two of Linux's own NFS clients, with the default options."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.e2e.harness import sealed, tools
from tests.e2e.harness.cluster import LOGS, eventually


@pytest.fixture(scope="module")
def found():
    if not tools.can_install():
        pytest.skip("needs root on Debian, for user-mode-linux and nfs-ganesha")
    tools.install_debian_packages()
    shutil.rmtree(state := tools.CACHE / "nfs", ignore_errors=True)
    state.mkdir()
    LOGS.mkdir(parents=True, exist_ok=True)
    logs = [LOGS / f"guest{number}.log" for number in (1, 2)]
    for log in logs:
        log.write_text("")
    program = Path(__file__).with_name("nfs_guest.py")
    with sealed.isolated("nfs.sh", tools.DEBS, state, LOGS, sys.executable, program) as script:
        eventually(lambda: "guest ended" in logs[0].read_text() or script.poll() is not None, 600)
    output = "\n".join(log.read_text() for log in [*logs, LOGS / "nfs.sh.log"])
    results = {k: v for line in re.findall(r"found (\{.*)", output) for k, v in json.loads(line).items()}
    assert len(results) == 5, output
    return results


def test_a_file_that_the_client_remembers_as_absent_is_read_at_once(found):
    assert found["late_file"] == {"cached": True, "steps": 7, "peers": 0}


def test_neither_of_two_first_promotions_is_lost(found):
    assert found["first_promotions"] == [{"a": 1, "b": 1}] * 25


def test_the_clusters_check_passes(found):
    assert found["check"] == dict.fromkeys(("shared", "fresh", "released", "rename", "locks"), True)


def test_a_replaced_writer_is_refused(found):
    assert found["fencing"] == "before"


def test_a_dead_clients_locks_stop_neither_a_new_driver_nor_a_promotion(found):
    assert found["dead_clients_locks"] == {"stuck": True, "freed": True, "live": 1}
