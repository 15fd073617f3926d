"""Everything that depends on the kind of a column, an array or a target: one class in one file for each.

`base.py` has the interface and `kinds.py` the registry. TensorFlow is imported only when a graph is built.
"""
