"""`tfleet predict`: reads a file in parts, and writes each part back with its answers."""
