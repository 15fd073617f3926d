"""Scores the default model beside scikit-learn's HistGradientBoosting, on seven tables and five splits.

Both get the same rows, out of which tfleet takes its own validation rows, and are tested on the same others.
Fails if tfleet is over 0.01 behind on a table, or not ahead on average.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import ensemble, metrics
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import tfleet

DATA = Path(os.environ.get("TFLEET_DATA", Path(__file__).parents[1] / "datasets/cache"))
MARGIN = 0.01


class Table(NamedTuple):
    file: str
    target: str
    metric: str
    drop: tuple[str, ...] = ()  # columns that give the target away
    separator: str = ","


TABLES = {
    "insurance": Table("insurance.csv", "charges", "r2"),
    "housing": Table("housing.csv", "median_house_value", "r2"),
    "life": Table("life_expectancy.csv", "Life expectancy", "r2"),
    "heart": Table("heart.csv", "target", "auc"),
    "bank": Table("other/bank.csv", "y", "auc", separator=";"),
    "titanic": Table("other/titanic3.csv", "survived", "auc", ("boat", "body")),
    "taxis": Table("other/taxis.csv", "tip", "r2", ("total",)),
}


def boosting(table: Table, split: int) -> float:
    """It handles missing values and categories itself. Text with too many values for it is left out."""
    x = pd.read_csv(DATA / table.file, sep=table.separator).rename(columns=str.strip)
    x = x.dropna(subset=table.target).drop(columns=list(table.drop))
    y = x.pop(table.target)
    for name in x.select_dtypes(exclude="number"):
        if x[name].nunique() <= 255:
            x[name] = x[name].astype("category")
        elif (times := pd.to_datetime(x.pop(name), format="ISO8601", errors="coerce")).notna().all():
            x[name], x[f"{name} hour"] = times.astype("int64"), times.dt.hour
            x[f"{name} weekday"] = times.dt.day_of_week
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.2, random_state=split)
    if table.metric == "r2":
        return (
            ensemble.HistGradientBoostingRegressor(random_state=0).fit(x_train, y_train).score(x_test, y_test)
        )
    model = ensemble.HistGradientBoostingClassifier(random_state=0).fit(x_train, y_train)
    return metrics.roc_auc_score(y_test, model.predict_proba(x_test)[:, 1])


def ours(table: Table, split: int) -> tuple[float, float]:
    """The export's score, and the seconds from the file to the published version."""
    settings = {"data.drop": list(table.drop), "data.split": {"random_state": split}}
    with tempfile.TemporaryDirectory() as store:
        start = time.perf_counter()
        result = tfleet.train(DATA / table.file, table.target, store=store, settings=settings)
        return result.metrics[table.metric], time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    if missing := [TABLES[name].file for name in options.tables if not (DATA / TABLES[name].file).exists()]:
        parser.error(f"{DATA} lacks {', '.join(missing)}. Run `make data`.")
    print("| Table | Score | HistGradientBoosting | tfleet | Difference | Slowest run |")
    print("|---|---|---|---|---|---|")
    leads = []
    for name in options.tables:
        table, splits = TABLES[name], range(options.splits)
        with threadpool_limits(1):  # it is not timed, and its threads spin on a busy machine
            theirs = np.mean([boosting(table, split) for split in splits])
        scores, seconds = np.transpose([ours(table, split) for split in splits])
        leads.append(scores.mean() - theirs)
        metric = "R²" if table.metric == "r2" else "AUC"
        figures = f"{theirs:.3f} | {scores.mean():.3f} | {leads[-1]:+.3f} | {seconds.max():.0f} s"
        print(f"| {name} | {metric} | {figures} |", flush=True)
    print(f"| Mean | | | | {np.mean(leads):+.3f} | |")
    return int(min(leads) < -MARGIN or np.mean(leads) <= 0)


if __name__ == "__main__":
    sys.exit(main())
