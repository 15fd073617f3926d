"""Random rotation, shift, zoom and flip of a batch of images, as one resampling."""

import math

import tensorflow as tf

from tfleet.job.spec import Augment


def augment(images: tf.Tensor, spec: Augment, seed: tf.Tensor) -> tf.Tensor:
    height, width = images.shape[1:3]
    turn, zoom, right, down, mirror = tf.unstack(
        tf.random.stateless_uniform([5, tf.shape(images)[0]], seed, -1, 1), 5
    )
    angle, scale = turn * math.radians(spec.rotation), 1 + zoom * spec.zoom
    sign = tf.where(mirror < 0, -1.0, 1.0) if spec.flip else 1.0
    cos, sin = scale * tf.cos(angle), scale * tf.sin(angle)
    # Each output pixel (x, y) is read from (a x + b y + c, d x + e y + f), turning about the centre.
    a, b, d, e = sign * cos, -sin, sign * sin, cos
    x, y = (width - 1) / 2, (height - 1) / 2
    c = x - a * x - b * y + right * spec.shift * width
    f = y - d * x - e * y + down * spec.shift * height
    moved = tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.stack([a, b, c, d, e, f, tf.zeros_like(a), tf.zeros_like(a)], axis=1),
        output_shape=[height, width],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
    return tf.ensure_shape(moved, images.shape)
