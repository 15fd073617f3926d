"""`tfleet inspect`."""

import tempfile
from pathlib import Path

from tfleet.cli import options
from tfleet.cli.report import Page, check_page, show_page


def inspect(
    source: options.Source,
    target: options.Target = None,
    drop: options.Drop = None,
    settings: options.Settings = None,
    output: Page = None,
) -> None:
    """Show how data would be read, and what is in it, without training."""
    from tfleet.data import sources
    from tfleet.data.cache import prepare
    from tfleet.job import load_job
    from tfleet.pipeline.preparation import takes_any_input
    from tfleet.report.pages import data_page

    check_page(output)
    job = load_job(source, options.overrides(settings, target=target, drop=drop))
    spec = job.data
    # One often looks at a table in order to choose its target. As an autoencoder's, it needs none.
    if undecided := not spec.target and spec.task == "auto" and sources.find(spec).form == "tables":
        spec = spec.model_copy(update={"task": "autoencoder"})
    with tempfile.TemporaryDirectory(prefix="tfleet-") as folder:
        data = prepare(spec, Path(folder), any_input=takes_any_input(job))
        for line in data.summary():
            print(
                "No --target: every column is read as an input"
                if undecided and line.startswith("Task:")
                else line
            )
        show_page(data_page(job.name, data), output)
