"""One class in one file for each kind of target. `target.py` has the interface."""
