"""Leaves a page in a run's folder, at almost no cost to the run."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tfleet.data.dataset import Dataset
from tfleet.store import files
from tfleet.store.run import Run


def _prepare(run: Run, data: Dataset) -> Callable[[], str]:
    from tfleet.report import finished_run, pages, profile

    pages.compile_templates()
    rows = profile.profile(data)
    return lambda: pages.run_page(finished_run.FinishedRun.of(run), rows)


@contextmanager
def drawing(run: Run, data: Dataset, say: Callable[[str], None]) -> Iterator[None]:
    """Writes the report after the block has published the run, so a fault here cannot stop a release.

    The data is profiled in the background meanwhile, because that needs no result from the run.
    """
    with ThreadPoolExecutor(1) as pool:
        prepared = pool.submit(_prepare, run, data)
        yield
        try:
            files.write(run.report, prepared.result()(), durable=False)
        except Exception as error:
            say(f"The report was not drawn ({error!r}). `tfleet report {run.name}` tries again.")
