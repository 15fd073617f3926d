"""The child process that decodes image files: `[shape, paths]` as JSON in, raw pixels out."""

import json
import math
import os
import sys
from pathlib import Path

import numpy as np

from tfleet.cells.image_formats import OTHER_STARTS, TOO_LARGE, decodable
from tfleet.cpus import cpu_count
from tfleet.data.readers.formats import IMAGES
from tfleet.errors import InputError

_MOST_THREADS = 8  # each may hold a decoded image of the largest size


def _as_png(content: bytes) -> np.ndarray:
    return np.array(decodable(content), object)  # NumPy would drop the zeros that end bytes


def main() -> None:
    sys.modules["keras"] = None  # type: ignore[assignment]  # unused here, and half of TensorFlow's import
    import tensorflow as tf

    from tfleet.features import image_decoding

    shape, paths = json.load(sys.stdin)
    threads, size = min(cpu_count(), _MOST_THREADS), max(1, min(64, (1 << 22) // math.prod(shape)))
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    tf.config.threading.set_intra_op_parallelism_threads(1)  # one image is too little work to share out

    @tf.autograph.experimental.do_not_convert
    def decode(path: tf.Tensor) -> tf.Tensor:
        content = tf.io.read_file(path)
        other = tf.reduce_any(
            tf.equal(tf.strings.substr(content, 0, 2), [start[:2] for start in OTHER_STARTS])
        )
        content = tf.cond(other, lambda: tf.numpy_function(_as_png, [content], tf.string), lambda: content)
        return image_decoding.decode(tf.ensure_shape(content, []), shape)

    files = tf.data.Dataset.from_tensor_slices([os.fsencode(path) for path in paths])
    done = 0
    try:
        for batch in files.map(decode, num_parallel_calls=threads).batch(size).prefetch(2):
            sys.stdout.buffer.write(batch.numpy().data)
            done += len(batch)
    except tf.errors.OpError:
        for path in paths[done : done + size]:  # the error does not say which file it was
            try:
                image_decoding.decode(tf.constant(decodable(Path(path).read_bytes())), shape)
                continue
            except InputError as error:
                why = str(error)
            except tf.errors.OpError as error:
                why = TOO_LARGE if TOO_LARGE in error.message else f"The image is damaged, or is no {IMAGES}"
            print(f"\nCannot decode {path!r}. {why}. Replace or remove the file.", file=sys.stderr)
            sys.exit(InputError.exit_code)
        raise


if __name__ == "__main__":
    main()
