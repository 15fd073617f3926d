"""The names of an export's signatures."""

DEFAULT_SIGNATURE = "serving_default"
PIXELS_SIGNATURE = "pixels"  # also the name of its input
DESCRIBE_SIGNATURE = "describe"
KNOWN_SIGNATURE = "known"
