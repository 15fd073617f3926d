"""Retrains on seven tables with seeded corruptions and honest changes, and checks the gate's verdicts.

Harm is judged on clean rows that neither version saw. Fails if a clearly worse version passes, or if fewer
than 95% of the honest ones do. Trained versions are kept under --cache, and are judged again on each call.
"""

import argparse
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import tfleet
from benchmarks.default_model import DATA, TABLES, Table
from tfleet.errors import InputError

MOST_ROWS, MOST_CLEAN_ROWS = 2500, 2000
HARM = 0.05  # of a constant's error, so for a number it is a fall of 0.05 in R²
HONEST = ("another seed", "more rows", "mild drift")
NAME = "table"


class Trial(NamedTuple):
    change: str
    passed: bool
    worse: bool


def rows_of(table: Table, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The live version's rows, a quarter as many that arrive later, and the clean ones."""
    frame = pd.read_csv(DATA / table.file, sep=table.separator).rename(columns=str.strip)
    frame = frame.dropna(subset=table.target).drop(columns=list(table.drop)).sample(frac=1, random_state=seed)
    clean = min(len(frame) // 4, MOST_CLEAN_ROWS)
    pool = frame[clean:][:MOST_ROWS]
    first = len(pool) * 4 // 5
    return pool[:first], pool[first:], frame[:clean]


def changes(
    table: Table, rows: pd.DataFrame, later: pd.DataFrame, seed: int
) -> Iterator[tuple[str, pd.DataFrame]]:
    random, y, numeric = np.random.default_rng(seed), rows[table.target], table.metric == "r2"
    common, rare = y.value_counts().index[:2]
    signal = y if numeric else y == rare
    numbers = rows.drop(columns=table.target).select_dtypes("number")
    first, second = numbers.corrwith(signal).abs().nlargest(2).index

    def with_target(values: object) -> pd.DataFrame:
        return rows.assign(**{table.target: values})

    yield "another seed", rows
    yield "more rows", pd.concat([rows, later])
    moved = pd.concat([rows[len(later) :], later])  # the oldest quarter makes way for new rows
    if numeric:
        moved[table.target] += 0.1 * y.std()
    yield "mild drift", moved.assign(**{first: moved[first] + round(0.05 * rows[first].std(), 2)})

    yield "shuffled target", with_target(random.permutation(y))
    if numeric:
        yield "shifted target", with_target(y + random.uniform(0.3, 1) * y.std())
        yield "rescaled target", with_target(y * random.choice([0.01, 0.6, 1.6, 100]))
        yield "flipped target", with_target(2 * y.mean() - y)
    else:
        yield "shifted target", with_target(np.roll(y, 1))
        yield "flipped target", with_target(np.where(y == rare, common, rare))
        yield "lost class", with_target(np.where(random.random(len(y)) < 0.9, common, y))
    yield "swapped columns", rows.assign(**{first: rows[second], second: rows[first]})
    yield "constant column", rows.assign(**{first: rows[first].median()})
    yield "a tenth of the rows", rows.sample(frac=0.1, random_state=seed)
    yield "one epoch", rows


def train(table: Table, rows: pd.DataFrame, store: Path, live: Path | None, **options: object) -> None:
    """Trains in a copy of the `live` store. If tfleet refuses the rows, the copy has no new version."""
    if store.exists():
        return
    draft = store.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(live, draft) if live else draft.mkdir(parents=True)
    rows.to_csv(draft / "rows.csv", index=False)
    try:
        tfleet.train(draft / "rows.csv", table.target, name=NAME, store=draft, promote=not live, **options)
    except InputError:
        if not live:
            raise
    draft.rename(store)


def trial(table: Table, change: str, folder: Path, clean: pd.DataFrame) -> Trial:
    from tfleet.data.dataset import Dataset
    from tfleet.evaluate import gate
    from tfleet.job.gate import GateSpec
    from tfleet.runtime.artifact import Artifact
    from tfleet.store import Store
    from tfleet.store.run import Run

    store = Store.at(folder)
    if not store.version(NAME, 2).exists():
        print(f"{table.file}, {change}: refused before training", file=sys.stderr)
        return Trial(change, passed=False, worse=False)
    with Artifact.of(store, NAME, 1) as live, Artifact.of(store, NAME, 2) as candidate:
        verdict = gate.judge(candidate, Dataset(Run.latest(store, NAME).data), GateSpec(), live=live)
    harm, worse = harm_of(table, folder, clean)
    print(
        f"{table.file}, {change}: harm {harm:+.3f}{', clearly worse' * worse}; "
        f"{'passed' if verdict.passed else 'refused'}: {verdict.reason}",
        file=sys.stderr,
    )
    return Trial(change, verdict.passed, worse)


def harm_of(table: Table, store: Path, clean: pd.DataFrame) -> tuple[float, bool]:
    """The rise in squared error as a share of a constant's, and whether it is large and beyond noise.

    This goes through the client and not the gate's own scoring, so that the two cannot share a fault.
    """
    errors, truth = [], clean[table.target]
    for version in (1, 2):
        with tfleet.Client(NAME, store=store, version=version) as client:
            answers = client.predict(clean)
            if classes := client.classes():
                truth = clean[table.target].astype(str).str.removesuffix(".0") == classes[1]
            errors.append(
                np.square(answers[f"probability_{classes[1]}" if classes else "prediction"] - truth)
            )
    rise = (errors[1] - errors[0]) / truth.var()
    return rise.mean(), bool(rise.mean() > max(HARM, 2 * rise.sem()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--cache", type=Path, default=Path("build/gate"))
    parser.add_argument("--train-only", action="store_true", help="Fill the cache, and judge nothing.")
    options = parser.parse_args()
    if missing := [TABLES[name].file for name in options.tables if not (DATA / TABLES[name].file).exists()]:
        parser.error(f"{DATA} lacks {', '.join(missing)}. Run `make data`.")
    trials = []
    for seed in options.seeds:
        for name in options.tables:
            table, folder = TABLES[name], options.cache / f"{name}-{seed}"
            rows, later, clean = rows_of(table, seed)
            train(table, rows, folder / "live", None, seed=seed)
            for place, (change, changed) in enumerate(changes(table, rows, later, seed), 1):
                epochs = 1 if change == "one epoch" else None
                train(
                    table, changed, folder / change, folder / "live", seed=100 * seed + place, epochs=epochs
                )
                if not options.train_only:
                    trials.append(trial(table, change, folder / change, clean))
    return 0 if options.train_only else report(pd.DataFrame(trials))


def report(trials: pd.DataFrame) -> int:
    trials["missed"] = trials.passed & trials.worse
    print("| Change | Retrainings | Passed | Clearly worse | Clearly worse and passed |")
    print("|---|--:|--:|--:|--:|")
    for change, group in trials.groupby("change", sort=False):
        print(
            f"| {change} | {len(group)} | {group.passed.sum()} | {group.worse.sum()} | {group.missed.sum()} |"
        )
    honest = trials.passed[trials.change.isin(HONEST)]
    print(f"\nClearly worse versions that passed: {trials.missed.sum()} of {trials.worse.sum()}")
    print(f"Honest versions that passed: {honest.sum()} of {len(honest)} ({honest.mean():.1%})")
    return int(trials.missed.any() or honest.mean() < 0.95)


if __name__ == "__main__":
    sys.exit(main())
