"""The registry of kinds."""

from tfleet.cells.text import is_plain
from tfleet.features.base import Column, Guess
from tfleet.features.category import Category, Embedding
from tfleet.features.column_sample import ColumnSample
from tfleet.features.date import Date
from tfleet.features.image import Image
from tfleet.features.number import Float64, Number, Raw
from tfleet.features.targets.classification import Classification
from tfleet.features.targets.multilabel import MultiLabel
from tfleet.features.targets.per_position import PerPosition
from tfleet.features.targets.regression import Regression
from tfleet.features.tensor import Tensor
from tfleet.features.text import Text

# The order decides which kind may claim a column first, and where its values are in a model's input.
_COLUMNS: list[type[Column]] = [Number, Raw, Float64, Date, Text, Category, Embedding]

COLUMNS = {kind.kind_name(): kind for kind in _COLUMNS}
TENSORS = {kind.model_fields["kind"].default: kind for kind in (Tensor, Image)}
TARGETS = {
    kind.model_fields["kind"].default: kind for kind in (Regression, Classification, MultiLabel, PerPosition)
}


def infer(sample: ColumnSample) -> Guess:
    if not is_plain(sample.cell_type):
        return Guess(None, f"holds {sample.cell_type}, not single values")
    if sample.is_row_counter:
        return Guess(Category, "counts the rows", ignored_by_split=True)
    return next(guess for kind in COLUMNS.values() if (guess := kind.infer(sample)))
