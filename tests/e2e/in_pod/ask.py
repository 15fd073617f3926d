"""Predicts one row through the Services and from each replica, and prints what came back as JSON."""

import json
import sys
import urllib.request

import tfleet
from tfleet.cluster.replicas import addresses

name, row, calls = sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3])
replicas = sorted(
    address.removesuffix(":8501") for track in ("stable", "canary") for address in addresses(track)
)


def served(replica):
    """How many requests for the model a replica has answered, by its own metrics."""
    page = urllib.request.urlopen(f"http://{replica}:8501/monitoring/prometheus/metrics").read().decode()
    counts = [line for line in page.splitlines() if "serving:request_count" in line and f'"{name}"' in line]
    return sum(float(line.split()[-1]) for line in counts)


versions = [tfleet.Client(name, f"{replica}:8500").version() for replica in replicas]
url, body = f"http://tfleet-serving:8501/v1/models/{name}:predict", json.dumps({"instances": [row]}).encode()
rest = json.load(urllib.request.urlopen(url, body))["predictions"][0]
before = [served(replica) for replica in replicas]
with tfleet.Client(name, "tfleet-headless:8500") as client:
    answers = [client.predict(row)["prediction"].tolist()[0] for _ in range(calls)]
shares = [(served(replica) - count) / calls for replica, count in zip(replicas, before, strict=True)]
print(json.dumps({"versions": sorted(versions), "rest": rest, "grpc": answers, "shares": shares}))
