"""`tfleet predict`, the whole command, against pandas, scikit-learn and `model.predict`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import serving_data as data

QUICK = "--quick" in sys.argv
SIZES = (1000, 100_000) if QUICK else (1000, 1_000_000, 3_000_000)
BATCH_SIZES = (16384,) if QUICK else (4096, 16384, 65536)
BASELINE = [sys.executable, "-m", "benchmarks.predict_baseline"]


def timed(command: list, out: Path, rows: int) -> tuple[float, int]:
    """Seconds and peak megabytes of a command that must write an answer for every row."""
    out.unlink(missing_ok=True)
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    with out.open() as lines:
        if (answers := sum(line.endswith((",yes\n", ",no\n")) for line in lines)) != rows:
            sys.exit(f"{command} answered {answers} of {rows} rows")
    return seconds, usage.ru_maxrss >> 10


def main() -> None:
    table = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store, source, out = data.train(folder), folder / "in.csv", folder / "out.csv"
        subprocess.run([*BASELINE, "fit", folder], check=True, capture_output=True)
        tfleet = [sys.executable, "-m", "tfleet", "predict", data.NAME, source, "-o", out, "--store", store]
        for rows in SIZES:
            with source.open("w") as file:
                for start in range(0, rows, 100_000):
                    data.table(min(rows, 100_000), seed=start).to_csv(file, index=False, header=not start)
            # Each side's best of as many tries, which for the baseline are its batch sizes.
            pairs = [
                (timed([*BASELINE, folder, source, out, size], out, rows), timed(tfleet, out, rows))
                for size in BATCH_SIZES
            ]
            theirs, ours = map(min, zip(*pairs, strict=True))
            times = [f"{theirs[0]:.1f} s", f"{ours[0]:.1f} s", f"{theirs[0] / ours[0]:.1f}x"]
            table.append([f"{rows:,}", *times, "2x", f"{theirs[1]}, {ours[1]}"])
    print("`tfleet predict` against pandas, scikit-learn and `model.predict` at its best batch size:\n")
    data.show(["Rows", "Baseline", "tfleet", "Ratio", "Target", "Peak MB: baseline, tfleet"], table)


if __name__ == "__main__":
    main()
