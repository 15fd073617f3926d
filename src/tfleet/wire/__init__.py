"""TensorFlow Serving's messages and tensors, without TensorFlow."""

from tfleet.wire.tensors import DTYPES, fill_tensor, predict_request, to_array, warmup_record

DEFAULT_SIGNATURE = "serving_default"

__all__ = ["DEFAULT_SIGNATURE", "DTYPES", "fill_tensor", "predict_request", "to_array", "warmup_record"]
