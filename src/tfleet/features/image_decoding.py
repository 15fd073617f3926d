"""JPEG or PNG bytes to pixels, in stock TensorFlow ops. Training and the export both run this graph."""

import tensorflow as tf

from tfleet.cells.image_formats import MAX_PIXELS, TOO_LARGE

OTHER_FORMAT = "Expected the bytes of a JPEG or PNG image"
_ORIENTATION_TAG = 0x0112
_EXIF_WITHIN = 1 << 17  # bytes from the start of the file
_STRIP_PIXELS = 1 << 20
_MOST_TAGS = 64  # tags are sorted, and orientation is among the first


def decode(encoded: tf.Tensor, shape: tuple[int, int, int]) -> tf.Tensor:
    """One image as uint8 of `shape`: upright, on white if it is transparent, and stretched to fit.

    Fails with INVALID_ARGUMENT for other bytes, and before decoding for more than `MAX_PIXELS`.
    """
    height, width, channels = shape
    start = tf.strings.substr(encoded, 0, 3)
    is_jpeg = tf.equal(start, b"\xff\xd8\xff")
    with tf.control_dependencies([tf.Assert(is_jpeg | tf.equal(start, b"\x89PN"), [OTHER_FORMAT])]):
        encoded = tf.identity(encoded)
    image = tf.cond(is_jpeg, lambda: _jpeg(encoded), lambda: _png(encoded))
    marker = tf.where(is_jpeg, b"Exif\0\0", b"eXIf")
    around = _around(tf.strings.substr(encoded, 0, _EXIF_WITHIN), marker)
    image = tf.cond(
        tf.size(around) > 1,
        lambda: _upright(image, _orientation(around[1]), height, width),
        lambda: _resize(image, tf.constant([height, width])),
    )
    if channels == 1:  # ITU-R 601 in whole numbers, which gives a grey image back exactly
        luma = tf.reduce_sum(tf.cast(image, tf.int32) * [19595, 38470, 7471], axis=-1, keepdims=True)
        image = tf.cast((luma + 32768) // 65536, tf.uint8)
    return tf.ensure_shape(image, shape)


def _within_limit(encoded: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies(
        [tf.Assert(tf.reduce_prod(tf.cast(sides, tf.float64)) <= MAX_PIXELS, [TOO_LARGE])]
    ):
        return tf.identity(encoded)


def _jpeg(encoded: tf.Tensor) -> tf.Tensor:
    encoded = _within_limit(encoded, tf.image.extract_jpeg_shape(encoded)[:2])
    return tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")


def _around(data: tf.Tensor, marker: tf.Tensor | bytes) -> tf.Tensor:
    """The bytes before the first marker and, if there is one, those after it."""
    return tf.raw_ops.StringSplitV2(input=[data], sep=marker, maxsplit=1).values


def _png(encoded: tf.Tensor) -> tf.Tensor:
    header = tf.io.decode_raw(tf.strings.substr(encoded, 0, 28), tf.uint8, fixed_length=28)
    sides = tf.linalg.matvec(
        tf.cast(tf.reshape(header[16:24], [2, 4]), tf.float64),
        tf.constant([2**24, 2**16, 2**8, 1], tf.float64),
    )
    encoded = _within_limit(encoded, sides)
    # If an image of under 8 bits has no alpha channel, TensorFlow makes up a nearly clear one.
    has_alpha = (header[25] >= 4) | (tf.size(_around(_around(encoded, b"IDAT")[0], b"tRNS")) > 1)
    return tf.cond(
        has_alpha,
        lambda: _flatten(tf.io.decode_png(encoded, channels=4)),
        lambda: tf.io.decode_png(encoded, channels=3),
    )


def _flatten(image: tf.Tensor) -> tf.Tensor:
    """Puts RGBA on white, in strips, since the sums need four times the room of the pixels."""
    rows = tf.maximum(_STRIP_PIXELS // tf.shape(image)[1], 1)
    count = (tf.shape(image)[0] + rows - 1) // rows

    def add(index: tf.Tensor, strips: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        strip = tf.cast(image[index * rows : (index + 1) * rows], tf.int32)
        ink = ((255 - strip[..., :3]) * strip[..., 3:] + 127) // 255
        return index + 1, strips.write(index, tf.cast(255 - ink, tf.uint8))

    empty = tf.TensorArray(tf.uint8, count, infer_shape=False, element_shape=[None, None, 3])
    return tf.while_loop(lambda index, _: index < count, add, (0, empty), parallel_iterations=1)[1].concat()


def _resize(image: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    def resized() -> tf.Tensor:
        smooth = tf.image.resize(image, size, antialias=True)
        return tf.cast(tf.clip_by_value(tf.round(smooth), 0, 255), tf.uint8)

    return tf.cond(tf.reduce_all(tf.shape(image)[:2] == size), lambda: image, resized)


def _orientation(tiff: tf.Tensor) -> tf.Tensor:
    """EXIF's orientation, 1 to 8, from the bytes after its marker. Anything malformed reads as 1."""
    data = tf.cast(tf.io.decode_raw(tf.strings.join([tiff, b"\0" * 8]), tf.uint8), tf.int32)
    little = tf.equal(data[0], ord("I"))

    def short(at: tf.Tensor) -> tf.Tensor:
        at = tf.minimum(at, tf.size(data) - 2)
        first, second = tf.gather(data, at), tf.gather(data, at + 1)
        return tf.where(little, first + 256 * second, 256 * first + second)

    directory = short(tf.where(little, 4, 6))  # the offset's low half: a JPEG segment is under 64 KB
    entries = directory + 2 + 12 * tf.range(tf.minimum(short(directory), _MOST_TAGS))
    value = tf.reduce_max(tf.where(tf.equal(short(entries), _ORIENTATION_TAG), short(entries + 8), 1))
    return tf.where(tf.equal(short(tf.constant(2)), 42) & (value >= 1) & (value <= 8), value, 1)


def _upright(image: tf.Tensor, orientation: tf.Tensor, height: int, width: int) -> tf.Tensor:
    sideways = orientation > 4
    image = _resize(image, tf.where(sideways, [width, height], [height, width]))  # first, so less is turned
    image = tf.cond(sideways, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    turn = (orientation - 1) % 4  # as it is, mirrored, half a turn, upside down
    flips = tf.stack([turn >= 2, tf.equal(turn, 1) | tf.equal(turn, 2)])
    return tf.reverse(image, tf.cast(tf.where(flips)[:, 0], tf.int32))
