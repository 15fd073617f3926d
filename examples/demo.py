"""Trains the wine model on two workers, serves it, and asks for predictions over gRPC and REST."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pandas as pd

import tfleet
from tfleet.supervise.local import can_isolate, free_ports

ROOT = Path(__file__).parents[1]
STORE = ROOT / "build/demo"


def command(*arguments: object) -> list[str]:
    print(f"\n$ tfleet {' '.join(map(str, arguments))}", flush=True)
    return [sys.executable, "-m", "tfleet", *map(str, arguments)]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    workers = 2 if can_isolate() else 1
    if workers == 1:
        print("This system allows no private network for workers, so the demo uses one.")
    train = command("train", "trainers/wine.yaml", "--workers", workers, "--store", STORE.relative_to(ROOT))
    if code := subprocess.call(train, cwd=ROOT):
        sys.exit(code)

    wines = pd.read_csv(ROOT / "datasets/cache/wine.csv").iloc[[0, 100, 177]]
    truth = wines.pop("cultivar")
    port, rest_port = free_ports(2)
    serve = command("serve", "--store", STORE.relative_to(ROOT), "--port", port, "--rest-port", rest_port)
    with subprocess.Popen(serve, cwd=ROOT) as server:
        try:
            while not (listening(port) and listening(rest_port)):
                if server.poll() is not None:
                    sys.exit("The server did not start.")
                time.sleep(0.1)
            with tfleet.Client("wine", f"127.0.0.1:{port}") as client:
                over_grpc = client.predict(wines)["prediction"]
            body = json.dumps({"instances": wines.to_dict("records")}).encode()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"http://127.0.0.1:{rest_port}/v1/models/wine:predict", body) as reply:
                over_rest = [answer["prediction"] for answer in json.load(reply)["predictions"]]
        finally:
            server.terminate()
    print(f"\n{pd.DataFrame({'truth': truth, 'gRPC': over_grpc, 'REST': over_rest})}")


if __name__ == "__main__":
    main()
