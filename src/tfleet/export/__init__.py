"""Writes the SavedModel, proves it, and scores it."""
