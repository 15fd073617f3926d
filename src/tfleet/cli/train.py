"""`tfleet train`."""

from typing import Annotated

from typer import Option

from tfleet.cli import options
from tfleet.cli.output import show_result


def train(
    source: options.Source,
    target: options.Target = None,
    name: options.NewName = None,
    store: options.StorePath = options.DEFAULT_STORE,
    workers: options.Workers = 1,
    gpu: Annotated[bool, Option("--gpu", help="Give each worker a GPU of this machine.")] = False,
    epochs: options.Epochs = None,
    batch_size: options.BatchSize = None,
    seed: options.Seed = None,
    drop: options.Drop = None,
    settings: options.Settings = None,
    no_promote: options.NoPromote = False,
    eager: Annotated[bool, Option("--eager", help="Run step by step, for a debugger.")] = False,
    metrics_port: Annotated[
        int | None, Option(min=1, max=65535, help="Offer Prometheus metrics on this loopback port.")
    ] = None,
    open_ports: Annotated[
        bool,
        Option("--open-ports", help="Run workers on this machine's own network. Anyone there can use them."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on this machine and publish it. The same command resumes an interrupted run."""
    from tfleet.supervise.fork_server import ForkServer

    ForkServer.start()  # first, so that TensorFlow loads while everything else does

    from tfleet import pipeline
    from tfleet.job import load_job
    from tfleet.pipeline.default_name import check_default_name
    from tfleet.store import Store
    from tfleet.supervise.local import LocalWorkers

    train_keys = {"epochs": epochs, "batch_size": batch_size, "seed": seed, "eager": eager or None}
    overrides = options.overrides(settings, target=target, name=name, drop=drop, **train_keys)
    job, place = load_job(source, overrides), Store.at(store)
    if "name" not in overrides:
        check_default_name(source, job, place)
    local = LocalWorkers(workers, gpu, open_ports, metrics_port)
    show_result(pipeline.train(job, place, workers=local, promote=not no_promote), as_json=as_json)
