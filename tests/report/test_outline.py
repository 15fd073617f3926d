"""The layers that a run records of each kind of model, and how they are laid out."""

from itertools import combinations
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tests.report.pages import HOSTILE
from tfleet.report.diagram import BOX_HEIGHT, BOX_WIDTH, MOST_BOXES, diagram
from tfleet.store.run import Run
from tfleet.store.run_state import Outline


def layers_of(result):
    """Each layer's name, shape, parameters and the names of its sources."""
    outline = Run(Path(result.run)).load(Outline)
    layers = outline.layers
    assert sum(layer.get("parameters", 0) for layer in layers) == outline.parameters
    return [
        (each["name"], *each["shapes"], each.get("parameters"), [layers[i]["name"] for i in each["sources"]])
        for each in layers
    ]


def test_sequential(versions):
    (_, [width], *_), line = layers_of(versions[0])
    assert line == ("line", [1], width + 1, ["features"])


def test_functional_with_a_skip_and_a_nested_model(images):
    assert layers_of(images) == [
        ("image", [8, 8, 1], None, []),
        ("first", [8, 8, 4], 40, ["image"]),
        ("drop", [8, 8, 4], 0, ["first"]),
        ("second", [8, 8, 4], 148, ["drop"]),
        ("flat", [256], 0, ["first", "second"]),
        ("out", [3], 771, ["flat"]),
    ]


def test_subclassed_with_a_shared_layer_and_plain_tensorflow(autoencoder):
    assert layers_of(autoencoder) == [
        ("image", [8, 8, 1], None, []),
        ("flat", [64], 0, ["image"]),
        ("code", [8], 520, ["flat"]),
        ("twice", [8], 72, ["code"]),
        ("twice", [8], 0, ["twice"]),
        ("out", [64], 1088, ["code", "twice"]),
    ]


def test_inputs_have_the_names_of_the_datas(hostile):
    assert {name for name, *_, sources in layers_of(hostile) if not sources} == {"features", HOSTILE}


@st.composite
def outlines(draw):
    layers, random = [], draw(st.randoms(use_true_random=True))
    for place in range(draw(st.sampled_from([1, 2, 5, 12, 60, 61, 400]))):
        sources = random.sample(range(place), min(place, random.choice([0, 1, 1, 1, 2, 3])))
        group = random.choice(["", "a"]) if place % 50 == 0 else layers[-1]["group"]
        layers.append(
            {"name": "n", "type": "T", "shapes": [], "sources": sources, "parameters": place, "group": group}
        )
    return layers


@given(outlines())
def test_any_graph_fits_with_no_overlap_and_no_parameter_lost(layers):
    drawn = diagram(layers)
    assert len(drawn.boxes) <= MOST_BOXES
    assert sum(box.parameters for *_, box in drawn.boxes) == sum(layer["parameters"] for layer in layers)
    assert len(drawn.arrows) == sum(len(box.sources) for *_, box in drawn.boxes)
    for x, y, box in drawn.boxes:
        assert 0 <= x <= drawn.width - BOX_WIDTH and 0 <= y <= drawn.height - BOX_HEIGHT
        assert all(drawn.boxes[source][1] < y for source in box.sources)
    for (x, y, _), (other_x, other_y, _) in combinations(drawn.boxes, 2):
        assert abs(x - other_x) >= BOX_WIDTH or abs(y - other_y) >= BOX_HEIGHT
