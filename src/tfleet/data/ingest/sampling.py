"""Samples each column of some tables, for inferring its kind."""

import re

import pyarrow as pa

from tfleet.cells.table import Table

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 1_000_000
_ROW_LABEL = re.compile(r"|unnamed: ?\d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)


def is_unnamed(name: str) -> bool:
    """Row labels and notes at the side, which no export could ask for by name."""
    return bool(_ROW_LABEL.fullmatch(name))


def sample(tables: list[Table], names: list[str]) -> dict[str, pa.Array]:
    """Each column's first cells that are not empty, however far down they are."""
    size = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(names), 1)), 500)
    found: dict[str, list[pa.Array]] = {name: [] for name in names}
    wanted = dict.fromkeys(names, size)
    for table in tables:
        places = {name: table.columns.find(name) for name in wanted if name in table.columns}
        for batch in table.batches():
            for name in places.keys() & wanted.keys():
                cells = batch.cells.column(places[name]).drop_null()[: wanted[name]]
                if len(cells) and (not found[name] or cells.type == found[name][0].type):
                    found[name].append(pa.concat_arrays([cells]))  # a copy lets go of the batch
                wanted[name] -= len(cells)
            wanted = {name: count for name, count in wanted.items() if count}
            if not wanted:
                break
        if not wanted:
            break
    return {name: pa.concat_arrays(parts or [pa.array([], pa.string())]) for name, parts in found.items()}
