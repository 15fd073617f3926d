"""Lays a model's outline out as boxes and arrows, from its inputs at the top to its outputs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any, NamedTuple

MOST_BOXES = 60
BOX_WIDTH, BOX_HEIGHT = 232, 44
_ROW, _GAP, _LANE = 64, 14, 6


@dataclass(frozen=True)
class Layer:
    name: str
    type: str
    shapes: list[list[int | None]]
    sources: list[int]  # always earlier layers
    detail: str = ""
    group: str = ""  # the nested model that it is in
    parameters: int = 0


class Diagram(NamedTuple):
    width: float
    height: float
    boxes: list[tuple[float, float, Layer]]
    arrows: list[str]  # SVG paths


def _merged(layers: list[Layer], keys: Sequence[str], kind: str) -> list[Layer]:
    """Makes one box of each run of layers with the same key, unless that is empty."""
    boxes: list[Layer] = []
    box_of: dict[int, int] = {}
    for key, run in groupby(range(len(layers)), lambda place: keys[place] or place):
        members = {place: layers[place] for place in run}
        sources = sorted({box_of[s] for layer in members.values() for s in layer.sources if s in box_of})
        box_of |= dict.fromkeys(members, len(boxes))
        box = replace(layers[max(members)], sources=sources)
        if len(members) > 1:
            total = sum(layer.parameters for layer in members.values())
            box = Layer(str(key), kind, box.shapes, sources, f"{len(members):,} layers", parameters=total)
        boxes.append(box)
    return boxes


def _fitted(layers: list[Layer]) -> list[Layer]:
    if len(layers) > MOST_BOXES:
        layers = _merged(layers, [layer.group for layer in layers], "Model")
    if len(layers) > MOST_BOXES:
        middle = range(MOST_BOXES // 4, len(layers) - MOST_BOXES // 4)
        layers = _merged(layers, ["not drawn" * (place in middle) for place in range(len(layers))], "…")
    return layers


def _depths(layers: list[Layer]) -> list[int]:
    """Each layer's row: below all that feed it, and then as near to what it feeds as it can be."""
    depths: list[int] = []
    for layer in layers:
        depths.append(max((depths[source] + 1 for source in layer.sources), default=0))
    for place in reversed(range(len(layers))):
        below = [depth for depth, layer in zip(depths, layers, strict=True) if place in layer.sources]
        depths[place] = min(below, default=depths[place] + 1) - 1
    return depths


def diagram(outline: list[dict[str, Any]]) -> Diagram:
    layers = _fitted([Layer(**entry) for entry in outline])
    depths = _depths(layers)
    # A slot is a layer and a row: its box in its own row, and below that a lane for arrows that pass by.
    above: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for place, (layer, depth) in enumerate(zip(layers, depths, strict=True)):
        above[place, depth] = [(source, depth - 1) for source in layer.sources]
        for source in layer.sources:
            above |= {(source, row): [(source, row - 1)] for row in range(depths[source] + 1, depth)}
    rows = defaultdict(list)
    for slot in above:
        rows[slot[1]].append(slot)

    centres: dict[tuple[int, int], float] = {}
    for row in sorted(rows):
        slots = sorted(rows[row], key=lambda slot: fmean([centres[s] for s in above[slot]] or [1e9]))
        widths = [BOX_WIDTH if depths[place] == row else _LANE for place, _ in slots]
        # The boxes are centred without the lanes at their sides, so that a chain of them stays straight.
        lefts = [sum(widths[:index]) + _GAP * index for index in range(len(slots))]
        boxes = [left + BOX_WIDTH / 2 for left, w in zip(lefts, widths, strict=True) if w == BOX_WIDTH]
        middle = fmean(boxes or lefts)
        centres |= {slot: left + w / 2 - middle for slot, left, w in zip(slots, lefts, widths, strict=True)}
    reach = (
        max(abs(x) + (BOX_WIDTH if depths[p] == row else _LANE) / 2 for (p, row), x in centres.items()) + 2
    )

    arrows = []
    for place, (layer, depth) in enumerate(zip(layers, depths, strict=True)):
        for source in layer.sources:
            stops = [*((source, row) for row in range(depths[source], depth)), (place, depth)]
            path = f"M{centres[stops[0]] + reach:g} {depths[source] * _ROW + BOX_HEIGHT}"
            for before, after in pairwise(stops):
                start, end, top = centres[before] + reach, centres[after] + reach, after[1] * _ROW
                path += f"V{top - _ROW + BOX_HEIGHT}C{start:g} {top - 8} {end:g} {top - 18} {end:g} {top - 5}"
            arrows.append(path)
    placed = [
        (centres[place, depth] + reach - BOX_WIDTH / 2, depth * _ROW, layer)
        for place, (layer, depth) in enumerate(zip(layers, depths, strict=True))
    ]
    return Diagram(2 * reach, max(depths) * _ROW + BOX_HEIGHT, placed, arrows)  # type: ignore[arg-type]
