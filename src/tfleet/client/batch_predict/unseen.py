"""Notices a column whose categories are written in another way than they were in training."""

import logging

import numpy as np

from tfleet import wire
from tfleet.client.model import Arrays, Description, Model
from tfleet.errors import InputError

log = logging.getLogger(__name__)


def warn_of_unseen(model: Model, description: Description, feeds: Arrays) -> None:
    """No error, because new values are also what a new month or a new customer looks like."""
    if wire.KNOWN_SIGNATURE not in description.signatures:
        return
    wanted = description.inputs(wire.KNOWN_SIGNATURE)
    cells = {name: feeds[name] for name in description.schema.columns if name in wanted}
    try:
        known = model.run(wire.KNOWN_SIGNATURE, cells).outputs["known"]
    except InputError:  # in a rollout, a version without the signature may answer
        return
    for (name, values), seen in zip(cells.items(), known.T, strict=True):
        filled = values != b""
        if 2 * len(unseen := values[filled & ~seen]) > np.count_nonzero(filled):
            log.warning(
                f"column {name!r}: {len(unseen):,} of the first {np.count_nonzero(filled):,} values, such as "
                f"{unseen[0].decode()[:60]!r}, were in no training row, and count as missing"
            )
