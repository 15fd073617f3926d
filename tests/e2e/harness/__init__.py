"""Starts a throwaway cluster for the tests: kind where a container engine runs, or else sealed nodes."""
