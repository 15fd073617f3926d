"""The gate's statistics, on answers that are made up."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfleet.evaluate.comparison import Comparison, Errors
from tfleet.features.schema import Schema
from tfleet.features.targets.classification import Classification
from tfleet.features.targets.regression import Regression


def numbers(truth, answers, training_mean=0):
    target = Regression(name="y", mean=training_mean)
    return Errors(Schema(targets=[target]), 0, target.outcome(truth, {"prediction": answers}))


def classes(truth, second, counts=(1, 1)):
    target = Classification(name="y", classes=["no", "yes"], class_counts=list(counts))
    answers = {"probabilities": np.stack([1 - second, second], axis=1)}
    return Errors(Schema(targets=[target]), 0, target.outcome(truth.astype(int), answers))


@pytest.mark.parametrize("rows", [5, 20, 100, 2000])
def test_a_model_that_knows_nothing_rarely_beats_a_constant(rows):
    random, passed = np.random.default_rng(rows), []
    for _ in range(400):
        guess = random.normal(0, 2 / np.sqrt(rows), rows)  # about the spread that is luckiest
        passed.append(numbers(random.normal(size=rows), guess).beats_constant())
        guessing = classes(random.random(rows) < 0.5, (0.5 + guess / 2).clip(0, 1))
        passed.append(guessing.beats_constant() or guessing.tells_classes_apart())
    assert np.mean(passed) < 0.025


def test_a_good_model_needs_only_a_few_rows():
    truth = np.array([1.0, 5, 2, 9, 4])
    assert numbers(truth, np.array([1.5, 4, 2.3, 10, 3.8])).beats_constant()


def test_a_training_mean_that_wild_values_moved_is_no_bar():
    truth = np.random.default_rng(0).normal(5, 2, 1000)
    errors = numbers(truth, truth + 50, training_mean=80)
    assert errors.mean < errors.outcome.constant_error.mean() / 2
    assert not errors.beats_constant()


def test_knowing_only_the_class_shares_is_no_skill():
    random = np.random.default_rng(0)
    truth = random.random(1000) < 0.05  # in training the classes were even
    blind = classes(truth, (random.random(1000) < 0.05) * 0.9)
    assert not blind.beats_constant() and not blind.tells_classes_apart()
    assert classes(truth, np.where(truth | (random.random(1000) < 0.2), 0.7, 0.3)).tells_classes_apart()


@given(st.integers(30, 2000), st.integers(1, 3), st.floats(5, 1000))
def test_the_allowance_does_not_grow_with_the_damage(rows, ruined, damage):
    truth, noise = np.random.default_rng(rows).normal(size=(2, rows))
    good = 10 * truth + noise
    bad = np.where(np.arange(rows) < ruined, 10 * truth + damage * np.sqrt(rows) / 5, good)
    pair = Comparison(numbers(10 * truth, bad), numbers(10 * truth, good))
    assert pair.noise_allowance() <= 0.3 * pair.old.mean < pair.rise


def test_a_class_may_not_be_lost_even_for_a_lower_error():
    random = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(4 - random.normal(size=3000)))
    truth = random.random(3000) < chance
    eager, calibrated = classes(truth, (15 * chance).clip(0, 1)), classes(truth, chance)
    assert calibrated.mean < eager.mean
    assert "the class 'yes' is lost: its recall is 0.00" in Comparison(calibrated, eager).lost_class()
    assert not Comparison(classes(truth, (13 * chance).clip(0, 1)), eager).lost_class()
