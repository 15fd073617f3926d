"""The first pass over a source: the part that each column or array plays, and its rows in one form."""
