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
    from tfleet.data.prepare import prepare
    from tfleet.job import load_job
    from tfleet.report.pages import data_page

    check_page(output)
    job = load_job(source, options.overrides(settings, target=target, drop=drop))
    with tempfile.TemporaryDirectory(prefix="tfleet-") as folder:
        data = prepare(job.data, Path(folder))
        print(*data.summary(), sep="\n")
        show_page(data_page(job.name, data), output)
