"""Leaves a page in a run's folder, at almost no cost to the run."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tfleet.data.prepared import Prepared
from tfleet.store import files
from tfleet.store.run import Run


def _prepare(run: Run, data: Prepared) -> Callable[[], str]:
    from tfleet.report import pages, profile, runs

    pages.compile_templates()
    rows = profile.profile(data)
    return lambda: pages.run_page(runs.Finished.of(run), rows)


@contextmanager
def drawing(run: Run, data: Prepared, say: Callable[[str], None]) -> Iterator[None]:
    """Draws once the block has published the run, which a page can thus neither delay nor fail.

    Most of the work needs no result, and is done while this process waits for TensorFlow to start.
    """
    with ThreadPoolExecutor(1) as pool:
        prepared = pool.submit(_prepare, run, data)
        yield
        try:
            files.write(run.report, prepared.result()(), durable=False)
        except Exception as error:
            say(f"The report was not drawn ({error!r}). `tfleet report {run.name}` tries again.")
