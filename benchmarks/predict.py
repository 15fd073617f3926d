"""`tfleet predict`, the whole command, against pandas, scikit-learn and `model.predict`."""

import sys
import tempfile
from pathlib import Path

from benchmarks import serving_data as data
from benchmarks.measure import Measured, measure, show

QUICK = "--quick" in sys.argv
SIZES = (1000, 100_000) if QUICK else (1000, 1_000_000, 3_000_000)
BATCH_SIZES = (16384,) if QUICK else (4096, 16384, 65536)
BASELINE = "benchmarks.predict_baseline"


def timed(command: list, out: Path, rows: int) -> Measured:
    """Of a command that must write an answer for every row."""
    out.unlink(missing_ok=True)
    measured = measure(*command)
    with out.open() as lines:
        if (answers := sum(line.endswith((",yes\n", ",no\n")) for line in lines)) != rows:
            sys.exit(f"{command} answered {answers} of {rows} rows")
    return measured


def main() -> None:
    table = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store, source, out = data.train(folder), folder / "in.csv", folder / "out.csv"
        measure(BASELINE, "fit", folder)
        tfleet = ["tfleet", "predict", data.NAME, source, "-o", out, "--store", store]
        for rows in SIZES:
            with source.open("w") as file:
                for start in range(0, rows, 100_000):
                    data.table(min(rows, 100_000), seed=start).to_csv(file, index=False, header=not start)
            # Each side's best of as many tries, which for the baseline are its batch sizes.
            pairs = [
                (timed([BASELINE, folder, source, out, size], out, rows), timed(tfleet, out, rows))
                for size in BATCH_SIZES
            ]
            theirs, ours = map(min, zip(*pairs, strict=True))
            times = [
                f"{theirs.seconds:.1f} s",
                f"{ours.seconds:.1f} s",
                f"{theirs.seconds / ours.seconds:.1f}x",
            ]
            table.append([f"{rows:,}", *times, "2x", f"{theirs.megabytes}, {ours.megabytes}"])
    print("`tfleet predict` against pandas, scikit-learn and `model.predict` at its best batch size:\n")
    show(["Rows", "Baseline", "tfleet", "Ratio", "Target", "Peak MB: baseline, tfleet"], table)


if __name__ == "__main__":
    main()
