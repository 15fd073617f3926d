"""Which rows train, validate and test."""

import math
from collections.abc import Callable

import numpy as np

from tfleet.data.row_keys import mix
from tfleet.errors import InputError
from tfleet.job.data import DataSpec, ShuffledSplit

SPLITS = ("train", "validation", "test")


def split(spec: DataSpec, counts: dict[str, int], keys: Callable[[], np.ndarray]) -> dict[str, np.ndarray]:
    """The row numbers of each split. `counts` has the rows of those that came as files of their own."""
    ends = np.cumsum([counts.get(name, 0) for name in SPLITS])
    rows = {name: np.arange(end - counts.get(name, 0), end) for name, end in zip(SPLITS, ends, strict=True)}
    course = spec.split if isinstance(spec.split, ShuffledSplit) else ShuffledSplit()
    for name, share, state in (
        ("test", spec.test, course.random_state),
        ("validation", spec.validation, course.validation_random_state),
    ):
        pool = rows["train"]
        if isinstance(share, list):
            if name not in counts:
                raise InputError(
                    f"The {name} data has no rows. Expected at least one, or remove data.{name}."
                )
        elif name in counts or not share:
            continue
        elif spec.split == "hash":
            draws = mix(keys()[pool] + np.uint64(SPLITS.index(name)))
            held = draws < np.uint64(int(share * 2**64))
            rows["train"], rows[name] = pool[~held], pool[held]
        elif state is None:  # as Keras's validation_split
            rows["train"], rows[name] = np.split(pool, [math.floor(len(pool) * (1 - share))])
        else:  # as train_test_split; NumPy has frozen this generator
            shuffled = pool[np.random.RandomState(state).permutation(len(pool))]
            rows[name], rows["train"] = np.split(shuffled, [math.ceil(len(pool) * share)])
    if not len(rows["train"]):
        raise InputError(
            f"Holding rows out leaves none of {counts.get('train', 0):,} to train on. "
            "Add rows, or set data.test and data.validation to 0."
        )
    return rows
