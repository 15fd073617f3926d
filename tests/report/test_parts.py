"""Charts, statistics and limits, on data that no run is needed for."""

import json
import subprocess

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tests.report.pages import parse, part, rows, text
from tfleet.data import memory
from tfleet.data.cache import prepare
from tfleet.features.category import Category
from tfleet.features.schema import Schema
from tfleet.features.statistics import histogram
from tfleet.features.tensor import Tensor
from tfleet.formatting import percent
from tfleet.job.data import DataSpec
from tfleet.report import charts, pages, profile, quality
from tfleet.report.request import curl

floats = st.floats(width=32, allow_nan=False, allow_infinity=False)


def inside(x, y):
    return charts.LEFT <= float(x) <= charts.RIGHT and charts.TOP <= float(y) <= charts.BOTTOM


@given(st.lists(st.floats(width=32), min_size=1, max_size=30))
def test_any_curve_stays_in_its_chart_and_has_distinct_ticks(values):
    chart = charts.curves("loss", [("a", dict(enumerate(values, 1))), ("b", {})])
    assert (chart is None) == (not np.isfinite(values).any())
    if chart:
        [line] = chart.lines
        assert all(inside(*point.split(",")) for point in line.points.split())
        for axis in (chart.x, chart.y):
            assert 1 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 8


def test_a_long_curve_is_thinned_but_keeps_its_spike():
    chart = charts.curves("loss", [("a", dict.fromkeys(range(1, 100_000), 1.0) | {54_321: 9.0})])
    heights = [float(point.split(",")[1]) for point in chart.lines[0].points.split()]
    assert len(heights) <= 402 and min(heights) == chart.y.place(9.0)


@given(st.lists(floats, min_size=1, max_size=40))
def test_a_histogram_counts_every_value(values):
    heights, edges = histogram(np.array(values), 24)
    assert heights.sum() == len(values) and len(heights) <= 24 and (np.diff(edges) > 0).all()
    assert charts.histogram("", np.array(values), "").x.ticks


@given(st.integers(0, 1000), st.sampled_from([0, 0.3, 0.7]), st.sampled_from([0, 1e9]))
def test_correlations_are_pandas(seed, missing, offset):
    random = np.random.default_rng(seed)
    columns = random.normal(size=(200, 4)).cumsum(axis=1) + offset
    columns[:, 3] = 5
    columns[random.random(columns.shape) < missing] = np.nan
    np.testing.assert_allclose(profile.pearson(columns), pd.DataFrame(columns).corr(), atol=1e-4)


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (0, 1e-6, 0.25, 0.99999, 1)] == [
        "0%",
        "<0.1%",
        "25%",
        ">99.9%",
        "100%",
    ]


def test_of_many_classes_the_most_confused_are_shown_with_their_whole_scores():
    confusion = np.eye(1000, dtype=int) * 10
    confusion[700, 3], confusion[700, 900:] = 20, 1
    confusion[500, 500], confusion[500, 700] = 0, 10
    scores = {score.name: score for score in quality.class_scores(list(map(str, range(1000))), confusion)}
    assert len(scores) == quality.MOST_CLASSES
    assert (scores["700"].precision, scores["700"].recall) == (0.5, 10 / 130)
    assert (scores["500"].precision, scores["500"].recall) == (None, 0)


@given(st.text(min_size=1), st.text(min_size=1) | st.just("\nJSON\n$(echo)"))
def test_a_shell_passes_any_name_and_value_to_curl_unchanged(name, value):
    command = curl("m", Schema(columns=[Category(name=name, vocabulary=[value])]), [])
    sent = subprocess.run(
        ["sh", "-c", f"curl() {{ cat; }}\n{command}"], capture_output=True, check=True
    ).stdout
    assert json.loads(sent) == {"instances": [{name: value}]}


def test_arrays_get_a_request_of_their_shape_unless_it_is_too_large_to_paste():
    def request(*shape):
        return curl("m", Schema(arrays=[Tensor(name="x", shape=shape, dtype="float32")]), [])

    assert '{"instances": [{"x": [[0, 0], [0, 0]]}]}' in request(2, 2)
    assert request(1000, 1000) is None


def data_part(data, folder, **settings):
    prepared = prepare(DataSpec(**memory.save(data, folder), **settings), folder / "cache")
    return part(parse(pages.data_page("data", prepared)), "data")


def test_a_wide_table_is_cut_short_and_says_so(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 500))).add_prefix("c")
    shown = data_part(frame.assign(y=frame["c77"] * -2), tmp_path, target="y")
    assert len(rows(shown)) == 101 and "The first 100 of 500 columns" in text(shown)
    correlations = rows(part(shown, "correlations"))
    assert len(correlations) == 12 and correlations["y"][:2] == ["1.00", "-1.00"]


def test_a_long_table_is_sampled_without_hiding_a_rare_gap(tmp_path):
    count = 200_000
    frame = pd.DataFrame(
        {"x": np.random.default_rng(0).random(count), "cycle": np.tile(["a", "b"], count // 2)}
    )
    frame["when"] = pd.Series(pd.to_datetime(["1960-05-01", None, "2024-02-29", "2024-02-29"] * (count // 4)))
    frame.loc[7, "x"] = np.nan
    shown = data_part(frame.assign(y=np.arange(count) / 7), tmp_path, target="y", split="last")
    columns = rows(shown)
    assert "a sample of 5,000" in text(shown) and columns["x"][1] == "rarely"
    assert 45 < float(columns["cycle"][2].split()[1].rstrip("%")) < 55
    assert columns["when"][2] == "1960-05-01 2024-02-29" and 20 < float(columns["when"][1].rstrip("%")) < 30


def test_arrays_are_summarised_by_shape(tmp_path):
    random = np.random.default_rng(0)
    inputs = {"ids": random.integers(0, 9, 80), "series": random.random((80, 5, 2))}
    columns = rows(data_part((inputs, random.random((80, 3))), tmp_path))
    assert [columns[name][3].split(" median")[0] for name in ("y", "ids", "series")] == [
        "shape 3",
        "shape 1",
        "shape 5 \N{MULTIPLICATION SIGN} 2",
    ]
