"""Training on real pods, from one command to a served answer."""

import json
import re
import shutil
import time

import pandas as pd

import tfleet
from tests.e2e.harness.cluster import eventually
from tests.e2e.harness.tools import REPOSITORY, sh


def test_make_train_cluster_ends_with_a_served_model(cluster, toolbox, note, tmp_path):
    sh("make", "install", "datasets/cache/wine.csv", cwd=REPOSITORY)
    started = time.monotonic()
    done = cluster.run("make", "-s", "train-cluster", "JOB=trainers/wine.yaml", "WORKERS=2", "ARGS=--json")
    note(
        f"make train-cluster took {time.monotonic() - started:.1f} s to train wine on two pods and serve it."
    )
    result = json.loads(done.stdout)
    assert (result["version"], result["live"]) == (1, True)
    assert result["metrics"]["accuracy"] > 0.7
    assert "namespace tfleet" in done.stderr
    assert "version 1 on 2 of 2 replicas" in done.stderr
    assert not cluster.get("jobs", "app.kubernetes.io/component=worker")

    data = REPOSITORY / "datasets/cache/wine.csv"
    predicted = cluster.tfleet("predict", "wine", data, "-o", tmp_path / "out.csv")
    assert f"rows to {tmp_path / 'out.csv'}, from wine 1" in predicted.stderr
    rows, answers = pd.read_csv(data), pd.read_csv(tmp_path / "out.csv")
    assert (answers["prediction"] == rows["cultivar"]).mean() > 0.7

    asked = toolbox.ask("wine", rows.drop(columns="cultivar").iloc[0].to_dict(), calls=300)
    assert asked["versions"] == [1, 1]
    assert set(asked["grpc"]) == {asked["rest"]["prediction"], answers["prediction"][0]}
    assert len(set(asked["grpc"])) == 1
    assert min(asked["shares"]) >= 0.4

    scored = json.loads(cluster.tfleet("evaluate", "wine", data, "--version", "1", "--json").stdout)
    assert scored["metrics"].keys() == result["metrics"].keys()
    assert scored["metrics"]["accuracy"] > 0.7
    assert scored["trained_on"] > 0 and scored["rows"] + scored["trained_on"] == len(rows)

    cluster.tfleet("report", "wine", "-o", tmp_path / "report.html")
    assert "<h1>wine" in (tmp_path / "report.html").read_text()
    cluster.tfleet("download", "wine", "--store", tmp_path / "store")
    assert json.loads((tmp_path / "store/runs/wine/1/result.json").read_text()) == result
    with tfleet.Client("wine", store=tmp_path / "store", version=1) as at_home:
        assert list(at_home.predict(rows)["prediction"]) == list(answers["prediction"].astype(str))

    with cluster.start(
        "kubectl", "-n", "tfleet", "port-forward", "service/tfleet-serving", ":8500"
    ) as forward:
        address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
        try:
            from_afar = cluster.run("tfleet", "predict", "wine", data, "--server", address).stdout
        finally:
            forward.kill()
    assert from_afar == (tmp_path / "out.csv").read_text()


def test_the_manuals_recipe_for_kubectl_trains_each_time(cluster, job, tmp_path):
    page = (REPOSITORY / "docs/kubectl.md").read_text()
    helpers, check, training = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:3]
    (tmp_path / "k8s").symlink_to(REPOSITORY / "k8s")
    shutil.copytree(job.parent, tmp_path / "my-job")
    (tmp_path / "my-job/job.yaml").write_text(job.read_text().replace("name: points", "name: example"))
    done = cluster.run("bash", "-ec", helpers + check + training + training, cwd=tmp_path)
    assert "ok      file locks" in done.stdout
    assert re.findall(r'result +{"name": "example", "version": (\d)', done.stdout) == ["1", "2"]


def test_a_dry_run_needs_only_kubectl_and_a_refusal_exits_3(cluster, job, tmp_path):
    useless = ["--name", "use_less", "--set", "model=model.py:useless", "--epochs", "1"]
    (tmp_path / "job.yaml").write_text(cluster.tfleet("train", job, *useless, "--dry-run").stdout)
    cluster.run("kubectl", "apply", "-f", tmp_path / "job.yaml")
    result = json.loads(cluster.tfleet("logs", "use_less", "--json", code=3).stdout)
    assert (result["version"], result["live"], result["gate"]["passed"]) == (1, False, False)
    assert "refused" in cluster.tfleet("status", "use_less").stdout


def test_bad_input_on_the_volume_fails_once_and_asks_for_no_workers(cluster, job):
    there = cluster.tfleet("upload", job.with_name("points.csv")).stdout.strip()
    done = cluster.tfleet("train", there, "--target", "absent", "--name", "bad", "--workers", "2", code=2)
    assert "absent" in done.stderr.partition("error: ")[2]
    assert "Traceback" not in done.stderr
    eventually(lambda: cluster.get("jobs", "tfleet/model=bad")[0]["status"].get("conditions"))
    assert len(cluster.get("pods", "tfleet/model=bad")) == 1
    assert not cluster.get("services", "tfleet/model=bad")


def test_an_error_in_the_model_shows_its_traceback_once(cluster, job):
    done = cluster.tfleet(
        "train", job, "--name", "broken", "--set", "model=model.py:broken", "--workers", "2", code=1
    )
    assert done.stderr.count("ZeroDivisionError") == 1
    assert "return 1 / 0" in done.stderr
