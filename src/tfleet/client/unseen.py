"""Refuses rows whose categories are mostly new, as when a column is spelled otherwise than in training."""

import logging
from collections import Counter

import numpy as np

from tfleet import wire
from tfleet.client.model import Arrays, Description, Model
from tfleet.errors import InputError

log = logging.getLogger(__name__)

MANY_ROWS = 20
_SAMPLE_ROWS = 256  # of each request


class UnseenValues:
    """Counts, over the requests of one file or call, the values that no training row had."""

    def __init__(self, model: Model, description: Description) -> None:
        self._model, self._schema = model, description.schema
        wanted = (
            description.inputs(wire.KNOWN_SIGNATURE) if wire.KNOWN_SIGNATURE in description.signatures else {}
        )
        self._names = [name for name in description.schema.columns if name in wanted]
        self._filled, self._unseen, self._examples = Counter[str](), Counter[str](), dict[str, str]()

    def add(self, feeds: Arrays) -> None:
        if not self._names or not (rows := len(feeds[self._names[0]])):
            return
        places = np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS])
        cells = {name: feeds[name][places] for name in self._names}
        try:
            known = self._model.run(wire.KNOWN_SIGNATURE, cells).outputs["known"]
        except InputError:  # in a rollout, a version without the signature may answer
            return
        for (name, values), seen in zip(cells.items(), known.T, strict=True):
            filled = values != b""
            unseen = values[filled & ~seen]
            self._filled[name] += round(np.count_nonzero(filled) * rows / len(places))
            self._unseen[name] += round(len(unseen) * rows / len(places))
            if len(unseen):
                self._examples.setdefault(name, unseen[0].decode()[:60])

    def check(self, advice: str) -> None:
        """A few such rows get a warning, and so do any for a version that has always answered them."""
        for name, count in self._unseen.items():
            if 2 * count > (filled := self._filled[name]):
                example = self._examples[name]
                found = f"{count:,} of {filled:,} values, such as {example!r}, were in no training row"
                if filled < MANY_ROWS or self._schema.fields is None:
                    log.warning(f"column {name!r}: {found}")
                else:
                    raise InputError(
                        f"Column {name!r}: {found}. Write them as in training. If they really are new, "
                        f"{advice} to get the answer averaged over the known values."
                    )
