#!/bin/sh
# Calls a model over REST. A missing number is the bare word NaN, and missing text is "".
# Usage: sh curl.sh [HOST:REST_PORT]
curl --silent --show-error --fail-with-body "http://${1:-localhost:8501}/v1/models/houses:predict" --data '{
  "instances": [{"area": 72, "town": "Leeds"}, {"area": NaN, "town": ""}]
}'
