"""Augmentation moves a mark on an image by as much as the job says, and no further."""

import numpy as np
import pytest
import tensorflow as tf

from tfleet.job.spec import Augment
from tfleet.model.augment import augment

HEIGHT, WIDTH, OFFSET = 41, 61, 12


def marks(**spec):
    """Where a spot to the right of the centre lands in many images, as complex numbers from the centre."""
    down, right = np.mgrid[:HEIGHT, :WIDTH]
    places = (right - WIDTH // 2) + 1j * (down - HEIGHT // 2)
    images = np.tile(np.exp(-(np.abs(places - OFFSET) ** 2) / 4)[None, ..., None], (400, 1, 1, 1))
    moved = augment(tf.constant(images, tf.float32), Augment(**spec), tf.constant([1, 2])).numpy()[..., 0]
    return (moved * places).sum(axis=(1, 2)) / moved.sum(axis=(1, 2))


def extent(values):
    return values.min(), values.max()


def test_rotation_is_about_the_centre_in_degrees():
    found = marks(rotation=30)
    np.testing.assert_allclose(np.abs(found), OFFSET, atol=0.05)
    assert extent(np.angle(found, deg=True)) == pytest.approx((-30, 30), abs=1)


def test_shift_is_a_share_of_each_side():
    found = marks(shift=0.1) - OFFSET
    assert extent(found.real) == pytest.approx((-WIDTH / 10, WIDTH / 10), abs=0.2)
    assert extent(found.imag) == pytest.approx((-HEIGHT / 10, HEIGHT / 10), abs=0.2)


def test_zoom_goes_both_ways():
    assert extent(marks(zoom=0.3).real) == pytest.approx((OFFSET / 1.3, OFFSET / 0.7), abs=0.3)


def test_half_the_images_are_mirrored_left_to_right():
    found = marks(flip=True)
    assert set(found.round(3)) == {OFFSET, -OFFSET}
    assert np.mean(found.real < 0) == pytest.approx(0.5, abs=0.1)
