"""The Keras model of a run, with the graph that feeds it and reads its outputs."""
