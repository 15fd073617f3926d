"""Compares one worker with two, for speed and for results. With --gpu this is the check for real GPUs."""

import argparse
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import measure, show
from benchmarks.slow_link import SlowLink
from tfleet.job import load_job, parse_settings
from tfleet.pipeline import runs, stages
from tfleet.store import Store
from tfleet.supervise.fork_server import ForkServer
from tfleet.supervise.local import LocalWorkers


class Case(NamedTuple):
    label: str
    shape: tuple[int, ...]
    dtype: str
    values: int
    batch: int  # for each worker
    steps: int  # in an epoch of two workers


CASES = {
    "transformer": Case("Transformer, 2 layers of 256, 128 tokens", (128,), "int32", 8000, 32, 3),
    "lstm": Case("Embedding and LSTM of 128, 100 tokens", (100,), "int32", 8000, 64, 15),
    "residual": Case("Residual CNN, 64 pixels", (64, 64, 3), "uint8", 256, 32, 12),
    "cifar": Case("CIFAR CNN", (32, 32, 3), "uint8", 256, 128, 5),
    "dense": Case("Dense 512-1024-1024-10", (512,), "float32", 3, 256, 40),
    "embeddings": Case("Two embeddings, 250,000 rows of 32", (2,), "int32", 125_000, 1024, 60),
}
SAME_LOSS = 0.02  # the share by which rounding, and BatchNormalization's smaller batches, may move the loss
CORES = sorted(os.sched_getaffinity(0))[:2]


class Trial(NamedTuple):
    rate: float
    first_loss: float
    steps: int


@contextmanager
def one_thread_each(workers: int) -> Iterator[None]:
    """A supervisor shares out the cores that it has itself."""
    every = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[:workers])
    try:
        yield
    finally:
        os.sched_setaffinity(0, every)


@dataclass
class Bench:
    folder: Path
    gpu: bool
    settings: dict

    def data(self, name: str, steps: int) -> Path:
        case, path, random = CASES[name], self.folder / f"{name}-{steps}.npz", np.random.default_rng(0)
        rows = steps * case.batch
        x = random.integers(case.values, size=(rows, *case.shape)).astype(case.dtype)
        np.savez(path, x=x, y=np.arange(rows) % 10)
        return path

    def fit(self, name: str, workers: stages.Workers, batches: int, steps: int = 0, **more: object) -> Trial:
        """Trains on steps of so many `batches`. The first epoch compiles, and is not timed."""
        settings = {"model": str(Path(__file__).with_name("scaling_models.py")), "params.model": name}
        settings |= {"params.cores": None if self.gpu else CORES, "data.task": "classification"}
        settings |= {"data.test": 0, "data.validation": 0, "train.checkpoint_seconds": 600}
        settings |= {"train.batch_size": batches * CASES[name].batch, "train.epochs": 50 if self.gpu else 3}
        path = self.data(name, (steps or CASES[name].steps) * batches)
        job = load_job(
            path, settings | self.settings | {f"train.{key}": value for key, value in more.items()}
        )
        store = Store.at(tempfile.mkdtemp(dir=self.folder))
        with runs.open_run(store, job, stages.prepare(job, store)) as run:
            trained = stages.fit(run, workers)
        return Trial(trained.examples_per_second, run.history()[1]["loss"], trained.steps)

    def local(self, name: str, workers: int, batches: int) -> Trial:
        if self.gpu:
            return self.fit(name, LocalWorkers(workers, gpus=True), batches)
        with one_thread_each(workers):
            return self.fit(name, LocalWorkers(workers), batches)


def speed(bench: Bench, names: list[str], *, results: bool) -> bool:
    """Prints the table, and returns whether the results agree."""
    header, rows, agree = ["Model, batch for each", "One worker, examples/s", "Two", "Of linear"], [], True
    ddp = {}
    if not bench.gpu and importlib.util.find_spec("torch"):
        cases = (f"{name}:{CASES[name].batch}:{bench.data(name, 1)}" for name in names)
        ddp = measure("benchmarks.scaling_ddp", *cases).printed
    for name in names:
        one, two = bench.local(name, 1, 1), bench.local(name, 2, 2)
        row = [f"{CASES[name].label}, {CASES[name].batch:,}"]
        for rates in [(one.rate, two.rate), *([ddp[name]] if ddp else [])]:
            row += [*(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0] / 2:.0%}"]
        if results:  # against one worker that takes both workers' rows
            alone = bench.local(name, 1, 2).first_loss
            agree &= (same := abs(two.first_loss / alone - 1) < SAME_LOSS)
            row += [f"{alone:.5f}, {two.first_loss:.5f}", "same" if same else "DIFFERENT"]
        rows.append(row)
    header += ["PyTorch, one", "DDP, two", "Of linear"] * bool(ddp)
    show(header + ["First epoch's loss, one and two", "Result"] * results, rows)
    return agree


def slow_links(bench: Bench, names: list[str]) -> None:
    rows = []
    for name in names:
        for workers, precision in ((2, "float32"), (2, "bfloat16"), (4, "float32")):
            with one_thread_each(1):
                steps = max(CASES[name].steps // 4, 3)
                trial = bench.fit(
                    name, link := SlowLink(workers), workers, steps, gradient_precision=precision
                )
            seconds = workers * CASES[name].batch / trial.rate
            figures = f"{trial.rate:,.0f}", f"{1000 * seconds:.0f}", f"{link.sent / trial.steps / 1e6:.1f}"
            rows.append([CASES[name].label, str(workers), precision, *figures])
    show(["Model", "Workers", "Gradients", "Examples/s", "Step, ms", "MB a step, with start-up"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--gpu", action="store_true", help="use two GPUs, and compare results too")
    parser.add_argument("--results", action="store_true", help="compare results on CPUs too")
    parser.add_argument("--slow-link", action="store_true", help="2 and 4 workers over 1 Gbit/s; needs root")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a key of every job")
    options = parser.parse_args()
    ForkServer.start()
    print(", ".join(f"{name} {metadata.version(name)}" for name in ("tfleet", "tensorflow", "keras")))
    if options.gpu:
        subprocess.run(
            "nvidia-smi --query-gpu=name,driver_version --format=csv,noheader", shell=True, check=False
        )
    with tempfile.TemporaryDirectory() as folder:
        bench, names = (
            Bench(Path(folder), options.gpu, parse_settings(options.set)),
            options.models or list(CASES),
        )
        if options.slow_link:
            slow_links(bench, names)
        elif not speed(bench, names, results=options.gpu or options.results):
            raise SystemExit("Two workers did not train as one does.")


if __name__ == "__main__":
    main()
