"""Injects seeded random faults into real two-worker runs, and compares their weights with a calm run's."""

import argparse
import contextlib
import io
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

import tfleet
from tests.support import final_state
from tfleet.errors import Interrupted
from tfleet.store.run import Run
from tfleet.store.run_state import Trained

# Each fault is a signal and the moment at which it lands, with how often it is drawn.
FAULTS = {
    (signal.SIGKILL, "start-up"): 3,
    (signal.SIGKILL, "mid-epoch"): 8,
    (signal.SIGKILL, "mid-checkpoint"): 4,
    (signal.SIGKILL, "export"): 2,
    (signal.SIGTERM, "mid-epoch"): 2,
    (signal.SIGSTOP, "mid-epoch"): 1,
}


def build(task):
    """Everything that makes resuming hard: dropout, moving statistics, a schedule and stateful callbacks."""
    import keras
    from keras import layers

    hidden = [
        layers.Conv2D(4, 3),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.Flatten(),
        layers.Dropout(0.3),
    ]
    model = keras.Sequential([keras.Input(task.input_shape), *hidden, layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.003), "binary_crossentropy", metrics=["accuracy"])
    # However fast the machine, the run must last until its faults have landed.
    pause = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: time.sleep(0.08))
    return model, [keras.callbacks.ReduceLROnPlateau(patience=3, factor=0.8), pause]


def train(store: Path, *, workers: int = 2, epochs: int = 60) -> tfleet.Result:
    """Trains to the end, starting again whenever a signal stops the run."""
    images = np.random.default_rng(0).integers(256, size=(500, 8, 8, 1), dtype=np.uint8)
    labels = (images[:, :4].mean(axis=(1, 2, 3)) > images[:, 4:].mean(axis=(1, 2, 3))).astype(int)
    options = {
        "epochs": epochs,
        "patience": 45,
        "checkpoint_seconds": 0,
        "augment": {"flip": True, "zoom": 0.1},
    }
    while True:
        with contextlib.suppress(Interrupted):
            return tfleet.train(
                (images, labels), model=f"{__file__}:build", store=store, workers=workers, **options
            )


def processes(store: Path, role: str) -> list[psutil.Process]:
    """Our own descendants whose log in this store has a name that starts with `role`, such as `worker-1`."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(OSError):
            log = Path(f"/proc/{process.pid}/fd/1").readlink()
            if log.is_relative_to(store) and log.name.startswith(role):
                found.append(process)
    return found


@dataclass
class Saboteur:
    store: Path
    training: Future
    dice: random.Random
    landed: list[tuple[signal.Signals, str, float]] = field(default_factory=list)

    @property
    def run(self) -> Run:
        return Run(self.store / "runs/model/1")

    def events(self, name: str, since: float = 0) -> list[dict]:
        events = self.run.events()[0] if self.run.path.exists() else []
        return [event for event in events if event.event == name and event.time > since]

    def advanced(self, since: float) -> float | None:
        """When steps first advanced in an attempt that began after a time."""
        starts = self.events("started", since)
        return (
            next((event.time for event in self.events("progress", starts[0].time)), None) if starts else None
        )

    def wait(self, condition: Callable[[], object], pause: float = 0.05) -> object:
        while not self.training.done():
            if value := condition():
                return value
            time.sleep(pause)
        return None

    def strike(self, number: signal.Signals, moment: str) -> None:
        role, last = f"worker-{self.dice.randrange(2)}", self.landed[-1][2] if self.landed else 0
        if moment == "export":
            role = self.dice.choice(["export", "evaluate"])
        elif moment == "start-up":
            self.wait(lambda: any(p.create_time() > last - 1 for p in processes(self.store, role)))
            time.sleep(self.dice.uniform(0, 1))
        else:
            self.wait(lambda: self.advanced(last))
            time.sleep(self.dice.uniform(0, 0.5))
        role = "worker-0" if moment == "mid-checkpoint" else role
        victims = self.wait(lambda: processes(self.store, role))
        if moment == "mid-checkpoint":
            self.wait(
                lambda: any(self.run.checkpoints.glob(".tmp-*")) or self.run.load(Trained), pause=0.0005
            )
        with contextlib.suppress(psutil.NoSuchProcess):
            if victims and (moment == "export" or not self.run.load(Trained)):
                victims[0].send_signal(number)
                self.landed.append((number, moment, time.time()))

    def recoveries(self) -> list[tuple[signal.Signals, str, float | None]]:
        """Seconds until steps advanced again, for each fault that no other interrupted."""
        nexts = [when for *_, when in self.landed[1:]] + [float("inf")]
        return [
            (number, moment, again - when if (again := self.advanced(when)) and again < following else None)
            for (number, moment, when), following in zip(self.landed, nexts, strict=False)
        ]


def disturb(
    store: Path, faults: list[tuple[signal.Signals, str]], seed: int
) -> tuple[tfleet.Result, Saboteur]:
    with ThreadPoolExecutor(1) as pool:
        saboteur = Saboteur(store, pool.submit(train, store), random.Random(seed))
        for fault in sorted(faults, key=lambda fault: fault[1] == "export"):
            saboteur.strike(*fault)
        return saboteur.training.result(), saboteur


def identical(one: tfleet.Result, other: tfleet.Result) -> bool:
    states = [[value.tobytes() for value in final_state(result.run)] for result in (one, other)]
    return states[0] == states[1] and one.history.equals(other.history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dice, landed, runs, finished, same = random.Random(options.seed), [], 0, 0, 0
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        calm = train(Path(folder, "calm"))
        while (left := options.faults - len(landed)) > 0 and runs < options.faults:
            runs += 1
            faults = dice.choices(list(FAULTS), list(FAULTS.values()), k=min(left, 6))
            try:
                result, saboteur = disturb(Path(folder, str(runs)), faults, dice.getrandbits(32))
            except tfleet.TfleetError as error:
                print(f"Run {runs} failed: {error}", flush=True)
                continue
            landed += saboteur.recoveries()
            finished, same = finished + 1, same + identical(calm, result)
    print(f"{len(landed)} faults in {runs} runs: {finished} finished, {same} bit-identical.\n")
    print("| Fault | Injected | Steps advance again: median | Worst |\n|---|---|---|---|")
    for fault in FAULTS:
        mine = [seconds for *kind, seconds in landed if tuple(kind) == fault]
        timed = [seconds for seconds in mine if seconds is not None]
        times = f"{statistics.median(timed):.1f} s | {max(timed):.1f} s" if timed else "- | -"
        print(f"| {fault[0].name}, {fault[1]} | {len(mine)} | {times} |")
    raise SystemExit(same != runs)


if __name__ == "__main__":
    main()
