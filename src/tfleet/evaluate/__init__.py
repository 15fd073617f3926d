"""Scores an artifact on a dataset, and decides whether it may go live."""
