"""The three pages: of a run, of several runs side by side, and of data alone."""

import zipfile
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from tfleet import formatting
from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.evaluate.metrics import lower_is_better
from tfleet.report import charts, diagram
from tfleet.report.finished_run import FinishedRun
from tfleet.report.profile import Profile, profile
from tfleet.report.quality import quality
from tfleet.report.request import curl

MOST_COMPARED = 24  # as many as there are styles of line
_MOST_CURVES = 12


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfleet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is compiled for one use, and folding constants costs more than that
    )
    environment.filters |= {
        f.__name__: f for f in (formatting.number, formatting.percent, formatting.shape, formatting.shorten)
    }
    environment.filters["whole"] = "{:,.0f}".format
    environment.globals |= {"charts": charts, "diagram": diagram}
    return environment


def compile_templates() -> None:
    for name in ("base", "parts", "data", "run"):
        _templates().get_template(f"{name}.html")


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def _metric_names(runs: Sequence[FinishedRun]) -> list[str]:
    return list(dict.fromkeys(key.removeprefix("val_") for run in runs for key in run.series))[:_MOST_CURVES]


def data_page(name: str, data: Dataset) -> str:
    return _render("inspect.html", name=name, profile=profile(data))


def run_page(finished: FinishedRun, rows: Profile | None = None) -> str:
    """`rows` is the profile of the run's data, if it has been made already."""
    run, series = finished.run, finished.series
    if not run.data.exists():
        raise InputError(
            f"{finished.label} has no page, and its prepared data is gone: a store keeps only the newest "
            "run's. Train it again to get one."
        )
    rows = rows or profile(Dataset(run.data))
    try:
        answers = quality(data := rows.data, run.predictions)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
        raise run.damaged(run.predictions.name) from None
    curves = (
        charts.curves(key, [("training", series.get(key, {})), ("validation", series.get(f"val_{key}", {}))])
        for key in _metric_names([finished])
    )
    return _render(
        "run.html",
        name=run.name,
        finished=finished,
        profile=rows,
        quality=answers,
        curves=list(filter(None, curves)),
        layout=diagram.diagram(layers) if (layers := finished.outline.layers) else None,
        curl=curl(run.name, data.schema, rows.inputs),
    )


def comparison_page(runs: Sequence[FinishedRun]) -> str:
    if len(runs) > MOST_COMPARED:
        raise InputError(f"Got {len(runs)} names. One page compares up to {MOST_COMPARED}.")
    metrics = list(dict.fromkeys(key for run in runs for key in run.result.metrics))
    same_data = len({run.run.plan.data for run in runs}) == 1
    best = {}
    for key in metrics if same_data else []:  # scores on other rows cannot be ranked
        choose = min if lower_is_better(key) else max
        best[key] = choose(run.result.metrics[key] for run in runs if key in run.result.metrics)
    settings = [run.settings for run in runs]
    keys = dict.fromkeys(key for chosen in settings for key in chosen)
    curves = (
        charts.curves(f"{split} {key}", [(run.label, run.series.get(prefix + key, {})) for run in runs])
        for key in _metric_names(runs)
        for split, prefix in (("training", ""), ("validation", "val_"))
    )
    return _render(
        "comparison.html",
        name=", ".join(dict.fromkeys(run.run.name for run in runs)),
        runs=runs,
        metrics=metrics,
        best=best,
        same_data=same_data,
        differing=[key for key in keys if len({chosen.get(key) for chosen in settings}) > 1],
        curves=list(filter(None, curves)),
    )
