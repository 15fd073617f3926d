"""Data and helpers that many tests use.

`tfleet.train` is much the cheaper way to train in a test: one fork server, with TensorFlow loaded, serves
every call. Use `cli` where the command itself is under test.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tfleet.store import rollout

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "tfleet"]


def shop(rows=400, seed=0):
    """Customers, with missing values and awkward names. `spend`, `member` and `tier` follow the rest."""
    random = np.random.default_rng(seed)
    size, age = random.normal(170, 10, rows).round(1), random.integers(18, 80, rows)
    city = random.choice(["Köln", "New York", "NA", "Oslo"], rows)
    signal = (size - 170) / 10 + (age - 50) / 20 + 1.5 * (city == "Oslo") + random.normal(0, 0.2, rows)
    return pd.DataFrame(
        {
            "Größe": np.where(random.random(rows) < 0.05, np.nan, size),
            "age in years": age,
            "city": city,
            "plan": random.choice(["basic", "plus"], rows),
            "spend": (1000 + 300 * signal).round(2),
            "member": np.where(signal > 0.3, "yes", "no"),
            "tier": np.array(["low", "middle", "top"])[np.digitize(signal, [-0.4, 1.0])],
        }
    )


def cli(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


def rewrite_configs(store):
    """As any rollout does, so that a server can start on a store that is empty or has been moved."""
    store.create()
    with rollout.changing(store):
        pass


def final_state(run):
    """The weights, then the optimizer's variables, with which a run ended."""
    with np.load(max(Path(run).glob("checkpoints/*.npz"), key=lambda path: int(path.stem))) as archive:
        return [archive[name] for name in archive.files if name.startswith("state-")]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value
