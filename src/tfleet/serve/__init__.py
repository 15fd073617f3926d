"""`tfleet serve`: a small server with TensorFlow Serving's protocol, for laptops and CI."""
