"""Calls a model with `tfleet.Client`, which needs no TensorFlow.

Usage: python tfleet_client.py [HOST:PORT]
"""

import sys

import tfleet

with tfleet.Client("houses", sys.argv[1] if len(sys.argv) > 1 else "localhost:8500") as client:
    reply = client.predict([{"area": 72, "town": "Leeds"}, {"area": None, "town": None}])
print(reply["prediction"].tolist())
