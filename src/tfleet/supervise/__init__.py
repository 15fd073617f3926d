"""Starts, watches and restarts workers, without importing TensorFlow."""
