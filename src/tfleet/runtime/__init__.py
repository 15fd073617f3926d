"""A finished model: its SavedModel, run the way TensorFlow Serving runs it, and what is kept with it."""
