"""`tfleet report` and `tfleet tensorboard`, for this machine's store and for a cluster's."""

import signal
import tempfile
import time
import webbrowser
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated

from typer import Argument, Option

from tfleet.cli import options
from tfleet.cli.cluster import Context, Namespace, open_toolbox
from tfleet.errors import InputError

Versions = Annotated[
    list[str],
    Argument(metavar="NAME[:VERSION]...", help="Default: the newest version. Several are compared."),
]
Names = Annotated[list[str], Argument(metavar="NAME...", help="The latest run of each is shown.")]
Page = Annotated[Path | None, Option("-o", "--out", help="Write the page to this file, and do not open it.")]
Port = Annotated[int | None, Option(min=0, max=65535, help="Default: the first free one from 6006.")]

_REFRESH_SECONDS = 20


def check_page(output: Path | None) -> None:
    """The suffix keeps a slip of the hand from overwriting data."""
    if output and (output.suffix.lower() not in (".html", ".htm") or not output.parent.is_dir()):
        raise InputError(f"--out got {output}. Expected a name that ends in .html, in a folder that exists.")


def show_page(page: str, output: Path | None) -> None:
    """Writes a page to `output`, or else opens it from a private file that outlasts this process."""
    from tfleet.store import files

    path = output or Path(tempfile.mkdtemp(prefix="tfleet-"), "report.html")
    files.write(path, page)
    print(path)
    if not output:
        webbrowser.open(path.as_uri())


def report(names: Versions, store: options.StorePath = options.DEFAULT_STORE, output: Page = None) -> None:
    """Open a run's report, or compare several runs on one page."""
    from tfleet.report import pages
    from tfleet.report.finished_run import FinishedRun
    from tfleet.store import Store

    check_page(output)
    first, *others = (FinishedRun.find(Store.at(store), name) for name in names)
    if others:
        show_page(pages.comparison_page([first, *others]), output)
    elif not first.run.report.exists():
        show_page(pages.run_page(first), output)
    elif output:
        show_page(first.run.report.read_text(encoding="utf-8"), output)
    else:
        print(first.run.report)
        webbrowser.open(first.run.report.as_uri())


def cluster_report(
    names: Versions, output: Page = None, context: Context = None, namespace: Namespace = None
) -> None:
    """Open a run's report, or compare several runs on one page."""
    check_page(output)
    with open_toolbox(context, namespace) as box:
        box.run("tfleet", "report", "-o", "/tmp/report.html", "--", *names)
        page = box.run("cat", "/tmp/report.html")
    show_page(page, output)


def _watch(folders: Mapping[str, Path], port: int | None, refresh: Callable[[], None] = lambda: None) -> None:
    from tfleet.report.board import tensorboard

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tensorboard(folders, port) as address:
        print(f"TensorBoard is at {address} until Ctrl-C.", flush=True)
        webbrowser.open(address)
        while True:
            time.sleep(_REFRESH_SECONDS)
            refresh()


def tensorboard(names: Names, store: options.StorePath = options.DEFAULT_STORE, port: Port = None) -> None:
    """Open TensorBoard on runs, finished or under way. It listens on loopback only."""
    from tfleet.store import Store
    from tfleet.store.run import Run

    _watch({name: Run.latest(Store.at(store), name).tensorboard for name in names}, port)


def cluster_tensorboard(
    names: Names, port: Port = None, context: Context = None, namespace: Namespace = None
) -> None:
    """Open TensorBoard on this machine, on a copy of runs' logs that is kept up to date."""
    from tfleet.cluster.manifests import IN_POD
    from tfleet.names import check_name
    from tfleet.report.board import extend

    names = list(map(check_name, names))
    with open_toolbox(context, namespace) as box, tempfile.TemporaryDirectory() as folder:
        runs = {name: PurePosixPath(box.run(*IN_POD, "locate", name).strip()) for name in names}

        def refresh() -> None:
            for name, run in runs.items():
                if not box.run(*IN_POD, "absent", run / "tensorboard").strip():
                    with tempfile.TemporaryDirectory() as newer:
                        box.download(run / "tensorboard", Path(newer))
                        extend(Path(folder, name), Path(newer, "tensorboard"))

        refresh()
        _watch({name: Path(folder, name) for name in runs}, port, refresh)
