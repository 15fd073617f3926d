"""A real Prometheus, with the shipped settings, scrapes a real training, the exporter and real servers.

Only discovery is replaced: each process is a static target with the labels that its pod would have.
"""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import yaml

from tests.serve import servers
from tests.support import COMMAND, ROOT, wait_for
from tfleet.store import Store, rollout, versions

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Debian's package prometheus")

FOLDER = ROOT / "k8s/monitoring"
KINDS = ["embedded", "real"] if servers.REAL_SERVER else ["embedded"]
ROW = {"Größe": 170.0, "age in years": 40.0, "city": "Oslo", "plan": "plus"}
RULES = [
    rule for group in yaml.safe_load((FOLDER / "rules.yaml").read_text())["groups"] for rule in group["rules"]
]
SLOW_MODEL = """
import time
import keras

def build(task):
    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: time.sleep(0.3))]
"""


def kill(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for each in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


@contextmanager
def started(*command):
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill(process)


def target(namespace, component, port, name="metrics", track=""):
    pod = {
        "name": f"{component}{track}",
        "phase": "Running",
        "container_port_name": name,
        "label_app_kubernetes_io_component": component,
        "label_tfleet_track": track,
    }
    labels = {f"__meta_kubernetes_pod_{key}": value for key, value in pod.items()}
    return {"targets": [f"127.0.0.1:{port}"], "labels": labels | {"__meta_kubernetes_namespace": namespace}}


def configure(folder, targets):
    config = yaml.safe_load((FOLDER / "prometheus.yaml").read_text())
    [job] = config["scrape_configs"]
    del job["kubernetes_sd_configs"]
    job |= {"static_configs": targets, "scrape_interval": "1s"}
    config |= {"global": {"evaluation_interval": "1s"}, "rule_files": [str(FOLDER / "rules.yaml")]}
    (path := folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    return path


@dataclass
class Fleet:
    store: Store
    port: int
    servers: dict
    training: subprocess.Popen

    def query(self, expression):
        """Each series' labels and value, leaving out NaN, which a panel shows as nothing."""
        address = f"http://127.0.0.1:{self.port}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.urlopen(address, timeout=60) as reply:
            found = json.load(reply)["data"]["result"]
        return [(each["metric"], float(each["value"][1])) for each in found if each["value"][1] != "NaN"]

    def is_ready(self):
        with suppress(OSError):
            return bool(self.query("up"))

    def send_traffic(self):
        """The canaries also get requests that fail."""
        for (_, track), server in self.servers.items():
            assert server.predict("shop", instances=[ROW])[0] == 200
            assert server.predict("no-such-model", instances=[ROW])[0] == 404
            if track == "canary":
                assert server.predict("shop", instances=[{"city": "Oslo"}])[0] == 400

    def has(self, expression):
        return wait_for(lambda: self.query(expression))


@pytest.fixture(scope="module")
def fleet(trained, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    store = Store.at(shutil.copytree(Path(trained.export).parents[2], folder / "store"))
    draft = shutil.copytree(store.version("shop", 1), folder / "draft")
    rollout.set_canary(store, "shop", versions.add(store, "shop", draft, versions.read(store, "shop", 1)))
    (folder / "model.py").write_text(SLOW_MODEL)
    worker, monitor, port = servers.free_ports(3)
    with ExitStack() as stack:
        train = [
            "train",
            table,
            "--target=spend",
            "--name=shop",
            "--epochs=100000",
            f"--metrics-port={worker}",
        ]
        train += [f"--set=model={folder / 'model.py'}", "--set=train.checkpoint_seconds=1"]
        training = stack.enter_context(started(*COMMAND, *train, "--store", store.root))
        stack.enter_context(started(*COMMAND, "monitor", "--store", store.root, "--port", monitor))
        running, targets = {}, []
        for kind in KINDS:  # each kind of server stands for a namespace of its own
            targets += [target(kind, "worker", worker), target(kind, "monitor", monitor)]
            for track, config in (("stable", store.config), ("canary", store.canary_config)):
                server = running[kind, track] = stack.enter_context(
                    servers.embedded(store.root, "--config", config)
                    if kind == "embedded"
                    else servers.real(store.root, flags=servers.manifest_flags(config, 1))
                )
                targets.append(target(kind, "server", server.rest_port, "rest", track))
                targets.append(target(kind, "server", server.port, "grpc", track))
        flags = [f"--config.file={configure(folder, targets)}", f"--storage.tsdb.path={folder / 'tsdb'}"]
        stack.enter_context(started("prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"))
        fleet = Fleet(store, port, running, training)
        wait_for(fleet.is_ready)
        measured = "tfleet:predict_seconds:p99_5m > 0 and tfleet:request_errors:ratio5m"
        wait_for(lambda: fleet.send_traffic() or len(fleet.query(measured)) == len(running))
        yield fleet


@pytest.mark.parametrize("kind", KINDS)
def test_every_panel_has_data(fleet, kind):
    dashboard = json.loads((FOLDER / "dashboard.json").read_text())
    queries = [query["expr"] for panel in dashboard["panels"] for query in panel.get("targets", [])]
    queries += [
        re.findall(r"label_values\((.*),", v["query"])[0] for v in dashboard["templating"]["list"][1:]
    ]
    # There is no GPU here. test_series.py checks that this panel names a supervisor's series.
    waiting = {q.replace("$namespace", kind).replace("$model", "shop") for q in queries if "gpu" not in q}
    assert len(waiting) > 20
    for query in waiting:
        assert fleet.has(query), query


@pytest.mark.parametrize("kind", KINDS)
def test_every_alert_watches_a_series_that_has_data(fleet, kind):
    for rule in RULES:
        series = rule.get("record") or re.fullmatch(r"(\S+) [<>=]+ [\d.]+", rule["expr"])[1]
        assert fleet.has(f'{series}{{namespace=~"{kind}|"}}'), series


def test_every_target_is_up_and_grpc_ports_are_left_alone(fleet):
    assert fleet.has(f"count(up) == {4 * len(KINDS)} and min(up) == 1")
    assert fleet.has("tfleet:monitor_up:max == 1")


@pytest.mark.parametrize("kind", KINDS)
def test_a_canarys_errors_are_told_from_the_stable_versions(fleet, kind):
    ratio = f'tfleet:request_errors:ratio5m{{namespace="{kind}", model="shop", track="%s"}}'
    wait_for(lambda: fleet.send_traffic() or fleet.query(f"{ratio % 'canary'} > 0.2"))
    assert fleet.has(f"{ratio % 'stable'} == 0")


def test_latency_is_in_seconds(fleet):
    assert all(1e-5 < seconds < 60 for _, seconds in fleet.query("tfleet:predict_seconds:p99_5m"))


def test_unknown_model_names_add_no_series(fleet):
    assert {labels["model_name"] for labels, _ in fleet.query('{model_name!=""}')} == {"shop"}


@pytest.mark.parametrize("kind", KINDS)
def test_each_track_is_seen_to_have_loaded_its_version(fleet, kind):
    loaded = f'tfleet:replicas_loaded:ratio{{namespace="{kind}"}}'
    fleet.has(f"count({loaded} == 1) == 2")
    assert {(s["track"], s["version"]) for s, _ in fleet.query(loaded)} == {("stable", "1"), ("canary", "2")}


def test_faults_show(fleet):
    """Last, because it breaks the fleet."""
    fleet.has("tfleet:train_step:changes5m > 0 and tfleet:train_restarts:increase15m == 0")
    fleet.has('tfleet_train_metric{metric="val_mae"} > 0')
    fleet.has('tfleet_last_run_outcome{outcome="running"} == 1')
    family = psutil.Process(fleet.training.pid).children(recursive=True)
    [worker] = [p for p in family if any("tfevents" in file.path for file in p.open_files())]
    worker.kill()
    fleet.has("tfleet_train_restarts_total == 1")

    kill(fleet.training)
    for kind in KINDS:
        fleet.servers[kind, "canary"].process.kill()
    fleet.has('tfleet_last_run_outcome{outcome="killed"} == 1')
    fleet.has(f'count(ALERTS{{alertname="TfleetModelNotServed", track="canary"}}) == {len(KINDS)}')
    fleet.has('ALERTS{alertname="TfleetRunFailed"}')
    assert not fleet.query('ALERTS{alertname="TfleetModelNotServed", track="stable"}')
    # The training has gone, and its own series with it, but the live version is still known.
    fleet.has("absent(tfleet:train_step:changes5m)")
    assert fleet.query('tfleet_model_version{track="stable"} == 1')
