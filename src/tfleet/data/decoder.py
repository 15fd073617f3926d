"""The child process that decodes image files: `[shape, paths]` as JSON in, raw pixels out."""

import json
import os
import sys
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tfleet.cpus import cpu_count
from tfleet.errors import InputError

_MOST_THREADS = 8  # each may hold a decoded image of the largest size


def main() -> None:
    sys.modules["keras"] = None  # type: ignore[assignment]  # unused here, and half of TensorFlow's import
    import tensorflow as tf

    from tfleet.data import pixels

    shape, paths = json.load(sys.stdin)
    threads = min(cpu_count(), _MOST_THREADS)
    with tf.Graph().as_default() as graph:
        encoded = tf.compat.v1.placeholder(tf.string, [])
        image = pixels.decode(encoded, tuple(shape))
    # One image is too little work to share out, so each runs in the thread that asks for it.
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    run = tf.compat.v1.Session(graph=graph, config=config).make_callable(image, [encoded])

    def decode(some: list[str]) -> bytes:
        decoded = []
        for path in some:
            try:
                decoded.append(run(Path(path).read_bytes()).tobytes())
            except (tf.errors.OpError, OSError) as error:
                known = (why for why in (pixels.TOO_LARGE, pixels.OTHER_FORMAT) if why in str(error))
                why = next(known, "The image is damaged or cut short")
                raise InputError(f"Cannot decode {path!r}. {why}. Replace or remove the file.") from None
        return b"".join(decoded)

    size = max(1, min(32, (1 << 22) // (shape[0] * shape[1] * shape[2])))
    pool, pending = ThreadPoolExecutor(threads), deque[Future[bytes]]()
    try:
        for start in range(0, len(paths), size):
            pending.append(pool.submit(decode, paths[start : start + size]))
            while len(pending) > (4 * threads if start + size < len(paths) else 0):
                sys.stdout.buffer.write(pending.popleft().result())
        sys.stdout.buffer.flush()
    except InputError as error:
        pool.shutdown(cancel_futures=True)
        print(f"\n{error}", file=sys.stderr, flush=True)
        os._exit(error.exit_code)


if __name__ == "__main__":
    main()
