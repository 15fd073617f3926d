"""Reads a table's cells as people write them: text, numbers and dates."""
