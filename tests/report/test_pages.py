"""What the pages of real runs say."""

import base64
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import tfleet
from tests import support
from tests.report.pages import HOSTILE, page_of, parse, part, rows, text
from tests.serve import servers
from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.formatting import number, percent
from tfleet.report import pages
from tfleet.report.finished_run import FinishedRun
from tfleet.store import Store, rollout
from tfleet.store.run import Run
from tfleet.store.run_state import RunOutcome


def test_a_regression_page_has_the_runs_own_figures(versions):
    result, page = versions[0], page_of(versions[0])
    data = Dataset(Run(Path(result.run)).data)
    header = text(page.find(".//header"))
    assert "went live" in header and result.gate["reason"] in header
    assert all(f"test {key} {number(value)}" in header for key, value in result.metrics.items())
    assert len(part(page, "quality").findall(".//circle")) == data.rows("test")
    lines = [line.get("points").split() for line in part(page, "training").iter("polyline") if len(line)]
    assert [len(points) for points in lines] == [6] * 4  # loss and mae, for training and validation

    train = support.shop().iloc[data.indices("train")]
    columns = rows(part(page, "data"))
    assert columns["Größe"][:2] == ["number standardised", percent(train["Größe"].isna().mean())]
    assert f"median {number(train['Größe'].median())}" in columns["Größe"][3]
    assert f"New York {percent((train['city'] == 'New York').mean())}" in columns["city"][2]
    assert columns["tier"][0] == "left out"
    expected = train.assign(**{"plan = plus": train["plan"] == "plus"}).corr(numeric_only=True)
    found = rows(part(page, "correlations"))
    assert next(iter(found)) == "spend"
    shown = np.array(list(found.values()), float)
    np.testing.assert_allclose(shown, expected.loc[list(found), list(found)], atol=0.0051)


def test_a_refused_version_says_so_and_how_to_serve_it(versions):
    page = page_of(versions[1])
    assert text(part(page, "gate")).startswith("Refused by the gate") and "version 1" in text(
        part(page, "gate")
    )
    assert "tfleet promote line 2" in text(part(page, "request"))


def decode(image):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(image.get("src").partition(",")[2]))))


def test_the_confusion_matrix_agrees_with_scikit_learn(images):
    with np.load(Run(Path(images.run)).predictions) as saved:
        pairs = saved["actual-0"], saved["predicted-0"]
    scores = zip(
        metrics.confusion_matrix(*pairs), *metrics.precision_recall_fscore_support(*pairs), strict=True
    )
    expected = [[*map(str, row), percent(p), percent(r), str(n)] for row, p, r, _, n in scores]
    assert rows(part(page_of(images), "quality")) == dict(
        zip(["bottom", "middle", "top"], expected, strict=True)
    )


def test_images_come_from_every_class_and_carry_their_own_captions(images):
    sample, mistakes = part(page_of(images), "quality").findall(".//div[@class='pictures']")
    for figure in (*sample, *mistakes):
        bright = ["top", "middle", "bottom"][decode(figure[0]).sum(axis=1).argmax() // 3]
        assert text(figure).split()[0] == bright
    assert len({text(figure).split()[0] for figure in sample}) == 3  # though the file is sorted by class
    assert all(" is " in text(figure) for figure in mistakes)


def test_an_autoencoder_shows_each_image_above_its_reconstruction(autoencoder):
    figures = part(page_of(autoencoder), "quality").findall(".//figure")
    assert len(figures) == 12
    for figure in figures:
        image, again = map(decode, figure.findall("img"))
        assert (image != again).any() and image.sum(axis=1).argmax() == again.sum(axis=1).argmax()


def test_names_and_values_stay_text(hostile, shelf):
    page = page_of(hostile)
    assert not page.findall(".//img") and not page.findall(".//script")
    assert {HOSTILE, f"plan {HOSTILE}", f"constant {HOSTILE}"} < set(rows(part(page, "data")))
    assert HOSTILE in map(text, part(page, "training").iter("dd"))
    assert str(shelf.parent) not in text(page) and "/tmp" not in text(page)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_each_request_can_be_pasted(hostile, images, shelf, tmp_path):
    picture = np.zeros((8, 8), np.uint8)
    picture[3] = 220
    Image.fromarray(picture).save(tmp_path / "image.png")
    for result in (hostile, images):
        rollout.promote(Store.at(shelf), result.name, result.version)
    answers = []
    with (servers.real if servers.REAL_SERVER else servers.embedded)(shelf) as server:
        for result in (hostile, images):
            command = page_of(result).find(".//pre").text.replace("http://localhost:8501", server.rest)
            done = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, check=True)
            answers += json.loads(done.stdout)["predictions"]
    assert 0 < answers[0]["prediction_spend"] < 3000 and answers[1]["prediction"] == "middle"
    assert [path.name for path in tmp_path.iterdir()] == ["image.png"]


def test_a_comparison_marks_the_best_and_lists_what_differs(versions, hostile, shelf):
    def compare(*names):
        return parse(pages.comparison_page([FinishedRun.find(Store.at(shelf), name) for name in names]))

    page = compare("line:1", "line")
    first, second = part(page, "scores").find(".//tbody")
    assert [text(cell) for cell in first if "best" in cell.get("class")] == [
        number(value) for value in versions[0].metrics.values()
    ]
    assert "refused" in text(second) and not any("best" in cell.get("class") for cell in second)
    assert rows(part(page, "settings")) == {"line:1": ["0.05"], "line:2": ["0.0"]}
    assert [line.text for line in part(page, "training").iter("title")] == ["line:1", "line:2"] * 4

    unlike = compare("line:1", "hostile")
    assert not unlike.findall(".//td[@class='figure best']") and not unlike.findall(".//img")
    with pytest.raises(InputError, match="up to 24"):
        compare(*["line"] * 25)


def test_a_page_that_cannot_be_drawn_costs_the_run_nothing(table, store, monkeypatch, capfd):
    def fail(*_):
        live.append(rollout.live(Store.at(store), "shop"))
        raise ZeroDivisionError

    live = []
    monkeypatch.setattr(pages, "run_page", fail)
    result = tfleet.train(table, "spend", store=store, epochs=10)
    assert result.live and live == [1]
    assert "`tfleet report shop` tries again" in capfd.readouterr().err
    assert Run(Path(result.run)).load(RunOutcome).outcome == "published"
    done = support.cli("report", "shop", "--store", store, "-o", store / "again.html")
    assert done.returncode == 0 and "<h1>shop</h1>" in (store / "again.html").read_text()


@pytest.fixture
def browser(tmp_path):
    """The environment of a user whose browser writes down what it is asked to open."""
    (program := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    program.chmod(0o755)
    return os.environ | {"BROWSER": str(program), "TMPDIR": str(tmp_path)}


def test_report_opens_the_newest_versions_page(versions, shelf, browser, tmp_path):
    done = support.cli("report", "line", "--store", shelf, env=browser)
    page = Path(versions[1].run, "report.html")
    assert (done.stdout, (tmp_path / "opened").read_text()) == (f"{page}\n", f"{page.as_uri()}\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lime"], "no run of 'lime'"),
        (["line:9"], "Expected one of: 1, 2"),
        (["line", "-o", "data.csv"], "ends in .html"),
    ],
)
def test_report_explains_a_mistake(versions, shelf, arguments, message, tmp_path):
    done = support.cli("report", *arguments, "--store", shelf, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and not list(tmp_path.iterdir())


def test_inspect_shows_the_data_part_and_leaves_no_store(versions, table, browser, tmp_path):
    (folder := tmp_path / "work").mkdir()
    arguments = ["--target", "spend", "--drop", "tier", "--drop", "member"]
    done = support.cli("inspect", table, *arguments, cwd=folder, env=browser)
    assert "Target spend: regression" in done.stdout and not list(folder.iterdir())
    path = Path(done.stdout.splitlines()[-1])
    assert (tmp_path / "opened").read_text().strip() == path.as_uri()
    assert text(part(parse(path.read_text()), "data")) == text(part(page_of(versions[0]), "data"))


def test_inspect_needs_no_target(table, tmp_path):
    done = support.cli("inspect", table, "-o", tmp_path / "data.html")
    assert "No --target" in done.stdout and "autoencoder" not in done.stdout
    assert list(rows(part(parse((tmp_path / "data.html").read_text()), "data"))) == list(support.shop())
