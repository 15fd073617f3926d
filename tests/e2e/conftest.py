"""One throwaway cluster for the whole suite, with the shipped manifests applied."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.e2e import points
from tests.e2e.harness import kind, sealed, stack
from tests.e2e.harness.cluster import LOGS
from tests.e2e.harness.tools import sh
from tfleet.cluster.settings import Settings

NOTES = []


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.timeout(1800))  # whichever comes first also builds the image


def pytest_terminal_summary(terminalreporter):
    for line in NOTES:
        terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def note():
    """Adds a line to the end of the output, such as a time that was measured."""
    return NOTES.append


@pytest.fixture(scope="session")
def cluster(note):
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True, exist_ok=True)
    with ExitStack() as exits:
        if engine := kind.engine():
            running, server, door = exits.enter_context(kind.start(engine)), None, None
        else:
            binary = os.environ.get("TF_MODEL_SERVER")
            running, server, door = exits.enter_context(sealed.start(Path(binary) if binary else None))
        if server is None:
            servers = f"the stock {stack.STOCK_IMAGE} image"
        elif server == Settings.image:
            servers = "`tfleet serve`, since no image can be pulled and TF_MODEL_SERVER names no binary"
        else:
            servers = f"{binary} ({sh(binary, '--version').splitlines()[0]})"
        note(f"Ran on {running.kind}. The servers were {servers}. Logs are in {LOGS}.")
        exits.callback(running.save_logs)
        stack.install(running, server, door)
        stack.wait_until_whole(running)  # on a store with nothing in it
        yield stack.as_submitter(running)


@pytest.fixture(scope="session")
def toolbox(cluster):
    """Runs commands in a pod that the servers admit, as someone with only kubectl does."""
    return stack.Toolbox(cluster)


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return points.write(tmp_path_factory.mktemp("points"))
