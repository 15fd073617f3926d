"""Runs a SavedModel the way TensorFlow Serving does."""

from tfleet.runtime.servable import WARMUP_FILE, Servable

__all__ = ["WARMUP_FILE", "Servable"]
