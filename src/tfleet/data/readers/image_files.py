"""Image files as pixels."""

import json
import math
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image

from tfleet.data.row_store import BLOCK_BYTES
from tfleet.errors import InputError, TfleetError
from tfleet.job.data import DataSpec

_KEPT_UP_TO, _USUAL_SIDE = 224, 128


def image_shape(spec: DataSpec, paths: list[Path]) -> tuple[int, int, int]:
    """The job's size; else the images' own if they share a small one; else a square."""
    sizes, grey = [], True
    with warnings.catch_warnings(action="ignore"):
        for path in paths[:: max(1, len(paths) // 200)]:
            # A file that Pillow cannot open is named when it is decoded.
            with (
                suppress(OSError, PIL.Image.DecompressionBombError),
                PIL.Image.open(path, formats=["JPEG", "PNG", "WEBP", "BMP", "GIF"]) as image,
            ):
                turned = image.format in ("JPEG", "WEBP") and image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
                sizes.append(image.size if turned else image.size[::-1])
                grey &= image.mode in ("1", "L", "LA", "I;16")
    channels = 1 if grey else 3
    if spec.image:
        return spec.image.height, spec.image.width, spec.image.channels or channels
    if len(set(sizes)) == 1 and max(sizes[0]) <= _KEPT_UP_TO:
        return *sizes[0], channels
    side = min(_USUAL_SIDE, int(np.median(sizes))) if sizes else _USUAL_SIDE
    return side, side, channels


def decoded(paths: list[Path], shape: tuple[int, int, int]) -> Iterator[np.ndarray]:
    """Decodes in a child, which keeps TensorFlow out of this process. It ends when its pipe closes."""
    row_bytes = math.prod(shape)
    rows = max(1, BLOCK_BYTES // row_bytes)
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as log:
        request.write(json.dumps([shape, list(map(str, paths))]).encode())
        request.seek(0)
        command = [sys.executable, "-P", "-m", "tfleet.data.readers.image_decoder"]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
        with subprocess.Popen(
            command, stdin=request, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child:
            try:
                for start in range(0, len(paths), rows):
                    size = min(rows, len(paths) - start) * row_bytes
                    if not child.stdout or len(data := child.stdout.read(size)) < size:
                        status = child.wait()
                        log.seek(0)
                        last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                        if status == InputError.exit_code:
                            raise InputError(last)
                        raise TfleetError(f"Decoding the images stopped with status {status}: {last}")
                    yield np.frombuffer(data, np.uint8).reshape(-1, *shape)
            finally:
                child.kill()
