"""One row has one answer, by `predict`, `Client`, raw gRPC and REST; or else it gets an error."""

import io
import unicodedata
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfleet
from tests.serve import servers
from tfleet.client.batch_predict.predict_file import predict_file
from tfleet.client.remote import RemoteModel
from tfleet.errors import InputError
from tfleet.runtime.artifact import Artifact

ROW = {"area": 5000, "at": 1_700_000_060, "zip": "02134", "region": "Köln", "member": "yes"}
ROW |= {"seen": "2024-06-01 00:00:00", "sent": "2024-06-01T00:00:00Z"}
GUISES = {
    "zip": ["02134", " 02134", "2134", "2134.0", 2134, 2134.0],
    "member": ["yes", "Yes.", " YES\xa0", "Y", "true", True, 1, "1.0", '"yes"', "\uff59\uff45\uff53"],
    "region": ["KÖLN", unicodedata.normalize("NFD", "Köln"), "Köln\u200b"],
    "seen": ["2024-06-01", "2024-06-01T00:00Z", "1 Jun 2024", "2024-06-01T09:00:00+09:00"],
    "sent": [
        "2024-06-01 09:00:00+09:00",
        "2024-05-31T19:30-0430",
        "2024-06-01 00:00:00.4Z",
        "2024-06-01 09:00",
    ],
}
WRONG = {"seen": ["2024-02-31", "2023-02-29", "2024-06-01 29:00:00"], "area": [float("inf"), 1e39]}


def sales(rows=1500):
    random = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 8760, (2, rows)).ravel(), "h")
    table = pd.DataFrame(
        {
            "area": np.where(random.random(rows) < 0.05, -200, random.integers(1000, 9000, rows)),
            "at": 1_700_000_000 + random.integers(0, 120, rows),
            "zip": random.choice(["02134", "07030", "10001"], rows, p=[0.6, 0.3, 0.1]),
            "region": random.choice(["NA", "Köln", "EU"], rows),
            "member": random.choice(["yes", "no"], rows),
            "seen": times[:rows],
            "sent": times[rows:].tz_localize("Asia/Tokyo"),
        }
    )
    effects = (
        5 * (table["at"] % 1000)
        + 900 * (table.zip == "02134")
        + 500 * (table.region == "NA")
        + 400 * (table.member == "yes")
    )
    return table.assign(
        y=effects + 100 * (np.cos(table.seen.dt.hour / 3.82) + np.cos(table.sent.dt.hour / 3.82))
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    sales().to_csv(folder / "sales.csv", index=False)
    return tfleet.train(folder / "sales.csv", "y", store=folder / "store", epochs=12), folder


@pytest.fixture(scope="module")
def served(trained):
    with (
        servers.embedded(trained[1] / "store") as server,
        tfleet.Client("sales", server.grpc) as client,
        closing(RemoteModel("sales", server.grpc)) as model,
    ):
        yield server, client, model, trained[1]


def answers(served, row):
    """By route, for those that give one."""
    server, client, model, folder = served

    def grpc():
        types = {"area": np.float32, "at": np.float64}
        with np.errstate(over="ignore"):
            feeds = {
                k: np.array([v], types[k]) if k in types else np.array([str(v).encode()], object)
                for k, v in row.items()
            }
        return model.run("serving_default", feeds).outputs["prediction"][0]

    def rest():
        status, reply = server.predict("sales", instances=[row])
        if status == 400:
            raise InputError(reply)
        return reply["predictions"][0]

    def command():
        pd.DataFrame([row]).to_csv(folder / "in.csv", index=False)
        predict_file(model, folder / "in.csv", folder / "out.csv")
        return pd.read_csv(folder / "out.csv").prediction[0]

    found = {}
    for name, route in {
        "client": lambda: client.predict(row)["prediction"][0],
        "grpc": grpc,
        "rest": rest,
        "predict": command,
    }.items():
        with suppress(InputError):
            found[name] = float(route())
    return found


def test_the_plain_row_is_answered_by_every_route(served):
    assert list(answers(served, ROW).values()) == pytest.approx([5 * 60 + 900 + 400] * 4, rel=0.15)


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in GUISES.items() for value in values]
)
def test_a_guise_gets_the_plain_values_answer_or_an_error(served, name, value):
    plain, found = answers(served, ROW)["rest"], answers(served, ROW | {name: value})
    assert list(found.values()) == pytest.approx([plain] * len(found), rel=1e-5)
    # Only a time whose zone cannot be matched with training's is refused by the client too.
    assert ("client" in found) == (value not in ("2024-06-01T09:00:00+09:00", "2024-06-01 09:00"))


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in WRONG.items() for value in values]
)
def test_what_is_no_value_is_refused_by_every_route(served, name, value):
    assert not answers(served, ROW | {name: value})


words = st.text(st.sampled_from('yesNOAKölÖ.0213  \xa0\u0308\uff21"'), max_size=6) | st.sampled_from(
    GUISES["member"] + GUISES["zip"]
)
times = st.builds(
    "{:04}-{:02}-{:02}{}{}".format,
    st.sampled_from([1900, 1969, 2000, 2023, 2024]),
    st.integers(1, 12),
    st.integers(27, 31),
    st.sampled_from(["", " 23:59", "T00:00:01", " 12:30:15.75"]),
    st.sampled_from(["", "Z", "+00:00", "-03:30", "+1400"]),
)
numbers = st.sampled_from([-200, float("nan")]) | st.floats(-1e4, 1e4)


@settings(max_examples=150)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            "area": numbers,
            "zip": words,
            "region": words,
            "member": words,
            "seen": times,
            "sent": times,
        },
    )
)
def test_any_cells_get_one_answer(served, cells):
    found = list(answers(served, ROW | cells).values())
    assert found == pytest.approx(found[:1] * len(found), rel=1e-4)


def test_the_export_answers_as_the_trained_model_did_and_tells_seconds_apart(served, trained):
    client, table = served[1], sales()
    assert (
        np.sqrt(np.mean((client.predict(table).prediction - table.y) ** 2))
        < 2 * trained[0].validation["rmse"]
    )
    assert (
        client.predict(ROW | {"area": -200})["prediction"]
        == client.predict(ROW | {"area": None})["prediction"]
    )
    rising = client.predict([ROW | {"at": 1_700_000_000 + seconds} for seconds in (10, 40, 70, 100)])[
        "prediction"
    ]
    assert np.diff(rising) == pytest.approx([150] * 3, rel=0.5)


def test_what_pandas_has_made_ambiguous_is_refused(served):
    client, text = served[1], sales(100).to_csv(index=False)
    with pytest.raises(InputError, match=r"'region' has NaN.*category NA.*keep_default_na=False"):
        client.predict(pd.read_csv(io.StringIO(text)))
    as_advised = client.predict(pd.read_csv(io.StringIO(text), keep_default_na=False))
    np.testing.assert_allclose(as_advised, client.predict(sales(100)), rtol=1e-5)


def test_a_new_category_gets_the_mean_answer_over_the_known_ones(served, trained):
    client = served[1]
    (column,) = (
        each for each in Artifact(trained[1] / "store/models/sales/1").schema.columns if each.name == "zip"
    )
    known = client.predict([ROW | {"zip": value} for value in column.vocabulary])["prediction"]
    rows = [ROW | {"zip": "99999"}, ROW] * 200  # more than are averaged at a time
    found = client.predict(rows, allow_unseen=True)["prediction"]
    np.testing.assert_allclose(found, [np.average(known, weights=column.counts), known[0]] * 200, rtol=1e-5)
    both = client.predict([ROW | {"zip": "99999", "member": value} for value in ("perhaps", "yes", "no")])[
        "prediction"
    ]
    assert both[0] == pytest.approx(both[1:].mean(), rel=0.05)


def test_many_rows_of_a_mostly_new_column_are_refused_unless_allowed(served):
    _, client, model, folder = served
    table = sales(60).assign(member=["ja", "nein", "yes"] * 20)
    table.to_csv(folder / "new.csv", index=False)
    with pytest.raises(InputError, match=r"'member': 40 of 60 values.*allow_unseen=True"):
        client.predict(table)
    with pytest.raises(InputError, match="--allow-unseen"):
        predict_file(model, folder / "new.csv", folder / "refused.csv")
    assert not (folder / "refused.csv").exists()
    assert predict_file(model, folder / "new.csv", folder / "allowed.csv", allow_unseen=True) == 60
