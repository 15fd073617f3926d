"""Writes a trained model as a SavedModel, and verifies it."""
