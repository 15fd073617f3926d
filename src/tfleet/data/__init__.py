"""Reads users' data and prepares it, once, into arrays that workers memory-map."""
