"""Images that a page carries inside itself."""

import base64
import io
from typing import NamedTuple

import numpy as np

MOST_PICTURES = 12  # in a gallery
_MOST_PIXELS = 128  # on a side


class Picture(NamedTuple):
    source: str
    caption: str = ""
    mistake: str = ""  # the true class, if the caption is a wrong one
    below: str = ""  # its reconstruction


def data_url(pixels: np.ndarray) -> str:
    """Takes height x width x channels, from 0 to 255."""
    from PIL import Image

    pixels = np.nan_to_num(pixels).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
