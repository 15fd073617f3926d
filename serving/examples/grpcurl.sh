#!/bin/sh
# Calls a model over gRPC. Strings go as base64: TGVlZHM= is Leeds.
# Usage: sh grpcurl.sh [HOST:PORT]
grpcurl -plaintext -import-path "$(dirname "$0")/.." -proto predict.proto -d '{
  "model_spec": {"name": "houses"},
  "inputs": {
    "area": {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 2}]}, "float_val": [72, "NaN"]},
    "town": {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": 2}]}, "string_val": ["TGVlZHM=", ""]}
  }
}' "${1:-localhost:8500}" tensorflow.serving.PredictionService/Predict
