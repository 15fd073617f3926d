"""TensorFlow Serving's messages and tensors, without TensorFlow."""

from tfleet.wire.signatures import DEFAULT_SIGNATURE, DESCRIBE_SIGNATURE, KNOWN_SIGNATURE, PIXELS_SIGNATURE
from tfleet.wire.tensors import DTYPES, fill_tensor, predict_request, to_array, type_name, warmup_record

PREDICTION_SERVICE = "tensorflow.serving.PredictionService"
FEWER_ROWS = "Send fewer rows at a time."  # ends each refusal for size, by which a client knows it

__all__ = [
    "DEFAULT_SIGNATURE",
    "DESCRIBE_SIGNATURE",
    "DTYPES",
    "FEWER_ROWS",
    "KNOWN_SIGNATURE",
    "PIXELS_SIGNATURE",
    "PREDICTION_SERVICE",
    "fill_tensor",
    "predict_request",
    "to_array",
    "type_name",
    "warmup_record",
]
