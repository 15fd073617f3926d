"""Trains, stops, resumes and serves a large dense model, and takes the peak memory of each process."""

import argparse
import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import tfleet
from benchmarks.measure import show
from tfleet.errors import Interrupted
from tfleet.runtime.servable import Servable

WIDTH = 4096
SLOTS = {"sgd": 0, "adam": 2}


def build(task):
    import keras

    def stop(epoch, logs):
        if epoch == 0:
            os.kill(os.getpid(), signal.SIGTERM)

    hidden = [keras.layers.Dense(WIDTH, "tanh") for _ in range(1 + task.params["layers"])]
    model = keras.Sequential([keras.Input(task.input_shape), *hidden, keras.layers.Dense(1)])
    model.compile(
        keras.optimizers.get({"class_name": task.params["optimizer"], "config": {"learning_rate": 1e-5}}),
        "mse",
    )
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=stop)]


def train_and_serve(store: str, options: argparse.Namespace) -> str:
    x = np.random.default_rng(0).normal(size=(40, 8)).astype("float32")
    settings = {"params.layers": options.layers, "params.optimizer": options.optimizer}
    job = {"model": __file__, "store": store, "workers": options.workers, "epochs": 2, "settings": settings}
    with suppress(Interrupted):
        tfleet.train((x, x.sum(1)), **job)
    result = tfleet.train((x, x.sum(1)), **job)
    with Servable(result.export) as servable:
        answers = servable.run("serving_default", {"x": x[:3]})["prediction"]
    return f"Resumed at step {result.resumed_from_step} of {result.steps}, and answered {answers}."


def peak_bytes(process: psutil.Process) -> int:
    """The kernel's own record, which sampling could miss."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=6, help=f"of {WIDTH} by {WIDTH}; 33 make 2.2 GB")
    parser.add_argument("--optimizer", choices=SLOTS, default="adam")
    parser.add_argument("--workers", type=int, default=1)
    options, peaks, us = parser.parse_args(), {}, psutil.Process()
    with tempfile.TemporaryDirectory() as store, ThreadPoolExecutor(1) as pool:
        running = pool.submit(train_and_serve, store, options)
        while not running.done():
            for process in (us, *us.children(recursive=True)):
                peaks[process.pid] = max(peaks.get(process.pid, 0), peak_bytes(process))
            with suppress(TimeoutError):
                running.exception(0.1)
        print(running.result())
    weights = 4 * options.layers * WIDTH**2
    figures = weights, (2 + SLOTS[options.optimizer]) * weights, max(peaks.values())
    show(
        ["Weights, GB", "With gradients and slots", "Largest process"], [[f"{n / 1e9:.2f}" for n in figures]]
    )
    print("Each process, in the order of starting:", *(f"{n / 1e9:.1f}" for n in peaks.values() if n > 1e8))


if __name__ == "__main__":
    main()
