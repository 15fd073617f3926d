"""Times `tfleet train` on the course jobs, each beside what a user would run instead."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import ROOT, Measured, measure


def rate(measured: Measured) -> float:
    return measured.printed["examples_per_second"]


class Row(NamedTuple):
    path: str
    ours: Measured
    baseline: str
    theirs: Measured
    target: str = "-"
    whole: bool = False  # compares the commands' times, not their rates

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds if self.whole else rate(self.ours) / rate(self.theirs)


def line(rounds: Sequence[Row]) -> str:
    """The round with the median ratio, and the range of them all."""
    ranked = sorted(rounds, key=lambda row: row.ratio)
    row = ranked[(len(ranked) - 1) // 2]
    ours, theirs = (f"{m.seconds:.1f} s" if row.whole else f"{rate(m):,.0f}" for m in (row.ours, row.theirs))
    digits = 2 if row.ratio < 3 else 1
    ratio = f"**{row.ratio:.{digits}f}x**"
    if len(ranked) > 1:
        ratio += f" ({ranked[0].ratio:.{digits}f} to {ranked[-1].ratio:.{digits}f})"
    memory = f"{row.ours.megabytes:,} / {row.theirs.megabytes:,}"
    return f"| {' | '.join([row.path, ours, row.baseline, theirs, ratio, row.target, memory])} |"


@dataclass
class Bench:
    store: Path
    gpu: bool

    def ours(self, job: str, *options: object, cores: set[int] | None = None) -> Measured:
        store = tempfile.mkdtemp(dir=self.store)
        flags = ["--store", store, "--json", *options, *(["--gpu"] if self.gpu else [])]
        return measure("tfleet", "train", ROOT / f"trainers/{job}.yaml", *flags, cores=cores)

    def stock(self, kind: str, ours: Measured, *options: str, **context: Any) -> Measured:
        return measure("benchmarks.training_baselines", kind, ours.printed["run"], *options, **context)

    def tuned(self, ours: Measured, *options: str, xla: bool) -> Measured:
        """The best of TensorFlow's kernels, oneDNN's and XLA's. On a CPU, XLA's convolutions crawl."""
        tries = [
            ("tuned", {"TF_ENABLE_ONEDNN_OPTS": "0"}),
            ("tuned", {"TF_ENABLE_ONEDNN_OPTS": "1"}),
            ("tuned-xla", {}),
        ]
        return max(
            (self.stock(k, ours, *options, env=e) for k, e in tries[: 2 + (xla or self.gpu)]), key=rate
        )

    def against_fit(
        self, path: str, ours: Measured, targets: tuple[str, str], xla: bool = True
    ) -> Iterator[Row]:
        yield Row(path, ours, "`fit` on arrays", self.stock("arrays", ours), targets[0])
        yield Row(path, ours, "best-tuned `fit`", self.tuned(ours, xla=xla), targets[1])

    def dense(self) -> Iterator[Row]:
        ours = self.ours("insurance-relu", "--epochs", 4000)
        yield from self.against_fit("insurance, dense 32-64-1", ours, ("30x", "5x"))

    def workers(self) -> Iterator[Row]:
        ours = self.ours("insurance-relu", "--epochs", 300, "--workers", 2)
        self.stock("save", ours)
        for kind, name in (("tf-keras", "tuned `tf-keras` `fit`"), ("guide", "the guide's custom loop")):
            theirs = measure(
                "benchmarks.two_worker_baselines", kind, Path(ours.printed["run"], "examples.npz")
            )
            yield Row("insurance, two workers", ours, name, theirs, "2.5x")

    def command(self) -> Iterator[Row]:
        ours = self.ours("insurance-relu")
        theirs = measure("benchmarks.plain_script", ROOT / "datasets/cache/insurance.csv")
        yield Row("insurance, the whole command", ours, "a Keras script", theirs, "6x", whole=True)

    def untuned(self) -> Iterator[Row]:
        yield from self.against_fit("wine, 113 rows", self.ours("wine", "--epochs", 4000), ("-", "-"))
        dropout = self.ours("insurance-custom-model", "--epochs", 2000)
        yield from self.against_fit("insurance, with dropout", dropout, ("-", "-"))
        large = self.ours("housing-dense", "--set", "params.widths=[256,256]", "--batch-size", 256)
        yield from self.against_fit("housing, dense 256-256, batch 256", large, ("-", "-"))

    def signs(self) -> Iterator[Row]:
        yield from self.against_fit("SIGNS", self.ours("signs", "--epochs", 200), ("4x", "2x"))

    def autoencoders(self) -> Iterator[Row]:
        yield from self.against_fit(
            "letters, dense", self.ours("letters-dense", "--epochs", 300), ("2x", "-")
        )
        ours = self.ours("letters-conv", "--epochs", 30)
        yield from self.against_fit("letters, convolutional", ours, ("2x", "-"), xla=False)

    def cifar(self) -> Iterator[Row]:
        precision = self.reduced_precision()
        ours = self.ours("cifar-cnn", *self.cifar_sample(), "--set", f"train.precision={precision}")
        path, target = f"CIFAR CNN, {precision}", "1.3x" if precision == "float32" else "2x"
        yield Row(path, ours, "`fit` on arrays, float32", self.stock("arrays", ours), target)
        tuned = self.tuned(ours, "--precision", precision, xla=False)
        yield Row(path, ours, "best-tuned `fit`, same precision", tuned)

    def augmented(self) -> Iterator[Row]:
        precision = self.reduced_precision()
        ours = self.ours("cifar-augmented", "--epochs", 2, "--set", f"train.precision={precision}")
        baseline = "`image_dataset_from_directory`, float32"
        yield Row(f"CIFAR JPEGs, augmented, {precision}", ours, baseline, self.stock("folder", ours), "2x")

    def scaling(self) -> Iterator[Row]:
        one = self.ours(
            "cifar-cnn", *self.cifar_sample(), cores=None if self.gpu else {min(os.sched_getaffinity(0))}
        )
        cores = None if self.gpu else set(sorted(os.sched_getaffinity(0))[:2])
        # Twice the timed epochs, so that both runs time as many steps.
        options = ["--workers", 2, "--batch-size", 256, "--epochs", 5]
        two = self.ours("cifar-cnn", *self.cifar_sample(), *options, cores=cores)
        yield Row("CIFAR CNN, two workers", two, "one such worker", one, "1.7x")

    def cifar_sample(self) -> list[object]:
        """Options for three epochs on 3,200 images: a step costs the same as on the full set."""
        with np.load(ROOT / "datasets/cache/cifar10.npz") as full:
            sample = {name: array[: 3200 if "train" in name else 256] for name, array in full.items()}
        np.savez(self.store / "cifar.npz", **sample)
        return ["--set", f"data.path={self.store / 'cifar.npz'}", "--epochs", 3]

    def reduced_precision(self) -> str:
        if self.gpu:
            return "mixed_float16"
        return "mixed_bfloat16" if "_bf16" in Path("/proc/cpuinfo").read_text() else "float32"


CASES: list[Callable[[Bench], Iterator[Row]]] = [
    Bench.dense,
    Bench.workers,
    Bench.command,
    Bench.untuned,
    Bench.signs,
    Bench.autoencoders,
    Bench.cifar,
    Bench.augmented,
    Bench.scaling,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of: {', '.join(case.__name__ for case in CASES)}")
    parser.add_argument("--gpu", action="store_true", help="needs two GPUs for the two-worker rows")
    parser.add_argument("--rounds", type=int, default=1, help="how often to run each case and its baselines")
    options = parser.parse_args()
    if not options.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print("| Path | tfleet, examples/s | Baseline | Examples/s | Ratio | Target | Peak MB, ours / theirs |")
    print("|---|--:|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as store:
        for case in CASES:
            if not options.cases or case.__name__ in options.cases:
                rounds = [list(case(Bench(Path(store), options.gpu))) for _ in range(options.rounds)]
                print(*map(line, zip(*rounds, strict=True)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
