"""Trains every job in trainers/ with tfleet and with stock Keras's `fit`, and compares their test scores.

Each score is kept under build/course, so an interrupted run goes on where it stopped. Delete that folder to
measure again. Fails if a job is worse than stock Keras by more than seed noise.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tfleet
from benchmarks.measure import ROOT
from tfleet.job import load_job

SCORES = ROOT / "build/course"


@dataclass(frozen=True)
class Entry:
    metric: str
    course: float | None = None  # the figure that the course reports
    seeds: int = 5


JOBS = {
    "line-tape": Entry("r2"),
    "line-keras": Entry("r2"),
    "perceptron": Entry("accuracy"),
    "life-sigmoid": Entry("r2", 0.93),
    "life-adam": Entry("r2", 0.93),
    "life-sgd": Entry("r2", 0.74),
    "life-rmsprop": Entry("r2", 0.83),
    "heart": Entry("accuracy", 0.70),
    "wine": Entry("accuracy", 0.97),
    "spine": Entry("accuracy"),
    "insurance-relu": Entry("r2"),
    "insurance-elu": Entry("r2"),
    "insurance-custom-layers": Entry("r2"),
    "insurance-custom-model": Entry("r2"),
    "housing-linear": Entry("r2"),
    "housing-dense": Entry("r2"),
    "signs": Entry("accuracy", 0.692, seeds=1),
    "letters-dense": Entry("mse"),
    "letters-conv": Entry("mse"),
    "cifar-cnn": Entry("accuracy", seeds=1),
    "cifar-augmented": Entry("accuracy", seeds=3),
}
METRICS = {"r2": "R²", "accuracy": "accuracy", "mse": "MSE"}


def measure(name: str, seed: int) -> dict:
    from benchmarks.stock_fit import stock_score

    kept, file = SCORES / f"{name}-{seed}.json", ROOT / f"trainers/{name}.yaml"
    if not kept.exists():
        data, metric = load_job(file).data, JOBS[name].metric
        notes = [note.read_text() for p in data.path if (note := Path(f"{p}.stand-in")).exists()]
        with tempfile.TemporaryDirectory() as folder:
            settings = {}
            if not data.test:
                settings["data.validation"] = shutil.copy(
                    data.path[0], folder
                )  # as test rows they would be left out
                notes.append("scored on its training rows")
            result = tfleet.train(file, store=Path(folder, "store"), seed=seed, settings=settings)
            scores = {
                "tfleet": (result.metrics or result.validation)[metric],
                "keras": stock_score(Path(result.run), metric),
            }
        SCORES.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(scores | {"note": "; ".join(notes)}))
    return json.loads(kept.read_text())


def within_noise(entry: Entry, ours: list[float], stock: list[float]) -> bool:
    """Noise is the range of stock Keras's middle three seeds: one that never learns would excuse all."""
    middle = sorted(stock)[1:-1] if len(stock) > 3 else sorted(stock)
    noise = max(middle[-1] - middle[0], 0.01) if len(stock) > 1 else 0.05 * stock[0]
    ahead = statistics.median(ours) - statistics.median(stock)
    return (-ahead if entry.metric == "mse" else ahead) >= -noise


def cell(scores: list[float], metric: str) -> str:
    form = ".4f" if metric == "mse" else ".3f"
    spread = f" ({min(scores):{form}} to {max(scores):{form}})" if len(scores) > 1 else ""
    return f"{statistics.median(scores):{form}}{spread}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="by default, all")
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := set(names) - set(JOBS):
        parser.error(f"there is no job {min(unknown)!r}. Expected one of: {', '.join(JOBS)}")
    lines = ["| Job | Score | Course | Stock Keras | tfleet | Data |", "|---|---|---|---|---|---|"]
    behind = []
    for name in names:
        entry = JOBS[name]
        runs = [measure(name, seed) for seed in range(entry.seeds)]
        ours, stock = ([run[side] for run in runs] for side in ("tfleet", "keras"))
        course = f"{entry.course:.2f}" if entry.course else ""
        cells = [name, METRICS[entry.metric], course, cell(stock, entry.metric), cell(ours, entry.metric)]
        lines.append(f"| {' | '.join(cells)} | {runs[0]['note']} |")
        if not within_noise(entry, ours, stock):
            behind.append(name)
    SCORES.with_suffix(".md").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")
    if behind:
        print(f"Behind stock Keras by more than seed noise: {', '.join(behind)}", file=sys.stderr)
    return int(bool(behind))


if __name__ == "__main__":
    sys.exit(main())
