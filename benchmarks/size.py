"""Does `tfleet train` stream? Time and memory for a table and an image folder, each at two sizes.

python -m benchmarks.size [--quick]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

from benchmarks.measure import Measured, measure

MOST_MEMORY = 1.5e9
MOST_TIME_RATIO = 12


def write_table(path: Path, rows: int) -> None:
    """Eight numbers (one often missing), two categories, a timestamp, and a target that follows them."""
    random = np.random.default_rng(0)
    regions = pa.array(["north", "south", "east", "west"])
    shops = pa.array([f"shop {number}" for number in range(50)])
    with path.open("wb") as file:
        for start in range(0, rows, 500_000):
            count = min(500_000, rows - start)
            x = random.normal(size=(8, count)).round(4)
            region, shop = random.integers(0, 4, count), random.integers(0, 50, count)
            y = x[0] * x[1] + np.sin(2 * x[2]) + region + shop / 25 + random.normal(0, 0.1, count)
            table = {f"x{i}": pa.array(x[i], mask=random.random(count) < 0.05 * (i == 7)) for i in range(8)}
            table |= {"region": regions.take(region), "shop": shops.take(shop), "y": y.round(4)}
            table["at"] = pa.array(random.integers(1.6e9, 1.7e9, count), pa.timestamp("s"))
            pyarrow.csv.write_csv(pa.table(table), file, pyarrow.csv.WriteOptions(include_header=not start))


def write_images(folder: Path, count: int) -> None:
    """64 x 64 JPEGs of noise, with a brighter band whose place gives the class."""
    random = np.random.default_rng(0)
    for label in range(8):
        (folder / f"band-{label}").mkdir(parents=True)
    for number in range(count):
        label, pixels = number % 8, random.integers(0, 160, (64, 64, 3), np.uint8)
        pixels[8 * label : 8 * label + 8] += 90
        Image.fromarray(pixels).save(folder / f"band-{label}" / f"{number}.jpg")


def train(data: Path, options: list[str]) -> Measured:
    """The whole command on an empty store: preparation, one epoch, export, verification, metrics and gate."""
    with tempfile.TemporaryDirectory() as store:
        return measure("tfleet", "train", data, "--store", store, "--epochs", 1, "--json", *options)


def compare(unit: str, write: Callable[[Path, int], None], name: str, size: int, options: list[str]) -> bool:
    """Prints a row for a tenth of `size` and one for all of it. Returns whether both bounds hold."""
    runs: list[Measured] = []
    for count in (size // 10, size):
        with tempfile.TemporaryDirectory() as folder:
            write(data := Path(folder, name), count)
            megabytes = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6
            runs.append(run := train(data, options))
        metrics = run.printed["metrics"]
        score = "r2" if "r2" in metrics else "accuracy"
        print(
            f"| {count:,} {unit} | {megabytes:,.0f} MB | {run.seconds:.1f} s "
            f"| {run.seconds / runs[0].seconds:.1f}x | {run.anonymous_bytes / 1e9:.2f} GB "
            f"| {score} {metrics[score]:.3f} |",
            flush=True,
        )
    lean = all(run.anonymous_bytes < MOST_MEMORY for run in runs)
    return lean and runs[1].seconds <= MOST_TIME_RATIO * runs[0].seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a hundredth of the data, to see that it runs")
    scale = 100 if parser.parse_args().quick else 1
    print("| Data | On disk | Whole command | Against a tenth | Peak anonymous memory | Test score |")
    print("|---|---|---|---|---|---|")
    held = [
        compare(
            "rows", write_table, "table.csv", 10_000_000 // scale, ["--target", "y", "--batch-size", "1024"]
        ),
        compare("images", write_images, "images", 100_000 // scale, ["--batch-size", "128"]),
    ]
    print(f"\nUnder {MOST_MEMORY / 1e9} GB and within {MOST_TIME_RATIO}x: {'yes' if all(held) else 'NO'}")
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
