"""What tfleet's processes say to each other, and the socket that carries it."""
