"""Self-contained HTML pages about a run, several runs, or data. Nothing here needs TensorFlow."""
