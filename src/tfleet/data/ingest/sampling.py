"""Surveys each column of some tables, for inferring its kind."""

import re
from collections.abc import Mapping

from tfleet.cells.missing import Markers
from tfleet.cells.table import Table
from tfleet.features.column_sample import ColumnSample, ColumnSurvey

_ROW_LABEL = re.compile(r"|unnamed: ?\d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)


def is_unnamed(name: str) -> bool:
    """Row labels and notes at the side, which no export could ask for by name."""
    return bool(_ROW_LABEL.fullmatch(name))


def survey(
    tables: list[Table], missing: Mapping[str, Markers], targets: list[str], width: int
) -> dict[str, ColumnSample]:
    """Reads every row of the columns in `missing`, so that no kind depends on which rows come first."""

    def read(names: list[str], *, count: bool) -> tuple[dict[str, ColumnSurvey], int]:
        # A target is no id or row counter, whatever its name.
        surveys, rows = (
            {name: ColumnSurvey("" if name in targets else name, count=count) for name in names},
            0,
        )
        for table in tables if names else ():
            places = {name: table.columns.find(name) for name in names if name in table.columns}
            for batch in table.batches():
                rows += len(batch.cells)
                for name, place in places.items():
                    surveys[name].add(missing[name].without_words(batch.cells.column(place)))
        return surveys, rows

    surveys, rows = read(list(missing), count=False)
    surveys |= read([name for name, each in surveys.items() if each.incomplete], count=True)[0]
    return {name: each.sample(rows, width) for name, each in surveys.items()}
