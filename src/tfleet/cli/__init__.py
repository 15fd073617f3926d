"""The `tfleet` command. Commands import their work when they run, so that `--help` is instant."""

import sys
from typing import Annotated

import typer

from tfleet.cli import cluster, evaluate, inspect, monitor, predict, releases, report, serve, train
from tfleet.errors import TfleetError

app = typer.Typer(
    help="Train Keras 3 models across workers, and serve them with TensorFlow Serving.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from tfleet.store.layout import FORMAT

        print(f"tfleet {version('tfleet')}, store format {FORMAT}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the release.")] = False,
) -> None:
    pass


app.command()(train.train)
app.command()(serve.serve)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(releases.versions)
app.command()(releases.promote)
app.command()(releases.rollback)
app.command()(releases.retire)
app.command()(releases.repair)
app.command()(inspect.inspect)
app.command()(report.report)
app.command()(report.tensorboard)
app.command()(monitor.monitor)
cluster.app.command("report")(report.cluster_report)
cluster.app.command("tensorboard")(report.cluster_tensorboard)
app.add_typer(cluster.app, name="cluster")


def main() -> None:
    try:
        app()
    except TfleetError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: This command needs {error.name}. Install tfleet with its `train` extra: tfleet[train]."
        )
    except OSError as error:  # a full disk, a read-only store, a port in use
        sys.exit(f"error: {error}")
