"""`tfleet cluster`: the same verbs, against the current kubectl context."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tfleet.cli import options
from tfleet.cli.options import Json, Name, Version
from tfleet.cli.output import show_result
from tfleet.errors import InputError, Interrupted
from tfleet.terminal import say

if TYPE_CHECKING:
    from tfleet.cluster.kube_api import Cluster
    from tfleet.cluster.toolbox import Toolbox

app = typer.Typer(help="Train, roll out and predict on Kubernetes.", no_args_is_help=True)

_INPUT = PurePosixPath("/tmp/.input")  # in a toolbox

Context = Annotated[str | None, Option(help="A kubectl context. Default: the current one.")]
Namespace = Annotated[
    str | None,
    Option("--namespace", "-n", envvar="TFLEET_NAMESPACE", help="Default: the context's, or else tfleet."),
]


def _connect(context: str | None, namespace: str | None) -> "Cluster":
    from tfleet.cluster.kube_api import Cluster

    cluster = Cluster.connect(context, namespace)
    say(f"cluster  context {cluster.context}, namespace {cluster.namespace}")
    return cluster


@contextmanager
def open_toolbox(context: str | None, namespace: str | None, name: str | None = None) -> Iterator["Toolbox"]:
    from tfleet.cluster.settings import Settings
    from tfleet.cluster.toolbox import toolbox
    from tfleet.names import check_name

    if name is not None:
        check_name(name)
    cluster = _connect(context, namespace)
    with toolbox(cluster, Settings.of(cluster).image) as box:
        yield box


def _follow(cluster: "Cluster", name: str, as_json: bool, start_deadline: int = 900) -> None:
    from tfleet.cluster import submission

    try:
        result = submission.follow(cluster, name, start_deadline)
    except KeyboardInterrupt:
        raise Interrupted(
            f"Detached; {name} is still training. Follow it with `tfleet cluster logs {name}`, "
            f"or stop it with `tfleet cluster cancel {name}`."
        ) from None
    show_result(result, as_json=as_json)


@app.command()
def train(
    source: options.Source,
    target: options.Target = None,
    name: options.NewName = None,
    workers: Annotated[int, Option(min=1, max=1024, help="How many pods share each batch.")] = 1,
    gpus: Annotated[int, Option(min=0, max=64, help="GPUs in each pod.")] = 0,
    image: Annotated[str | None, Option(help="Default: the cluster's CPU or GPU image.")] = None,
    cpu: Annotated[str | None, Option(help="Cores for each worker pod, such as 4.")] = None,
    memory: Annotated[str | None, Option(help="Memory for each pod, such as 16Gi.")] = None,
    queue: Annotated[str | None, Option(help="A Kueue LocalQueue for the workers.")] = None,
    pod_patch: Annotated[Path | None, Option(help="A YAML file to merge into the workers' pods.")] = None,
    start_deadline: Annotated[int, Option(min=1, help="Seconds to wait for every worker to start.")] = 900,
    epochs: options.Epochs = None,
    batch_size: options.BatchSize = None,
    seed: options.Seed = None,
    drop: options.Drop = None,
    settings: options.Settings = None,
    no_promote: options.NoPromote = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print manifests for `kubectl apply`.")] = False,
    as_json: Json = False,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Train on pods, publish the version, and return once it is served. Ctrl-C detaches."""
    from tfleet.cluster import bundle, kube_api, manifests, submission
    from tfleet.cluster.launch import Launch, read_patch
    from tfleet.cluster.settings import Settings
    from tfleet.job.load import is_job_file, load_job

    given = {
        "target": target,
        "name": name,
        "drop": drop,
        "epochs": epochs,
        "batch_size": batch_size,
        "seed": seed,
    }
    overrides = options.overrides(settings, **given)  # type: ignore[arg-type]
    job = load_job(source, overrides)
    unnamed = "name" not in overrides and not is_job_file(source) and not dry_run
    patch = read_patch(pod_patch) if pod_patch else {}

    def launch(defaults: Settings) -> Launch:
        return Launch(
            image or defaults.image_for(gpus),
            workers,
            gpus,
            cpu,
            memory,
            queue,
            start_deadline,
            patch,
            unnamed,
        )

    if dry_run:
        where = kube_api.namespace_for(context, namespace)
        print(
            manifests.to_yaml(bundle.standalone(job, launch(Settings()), where, promote=not no_promote)),
            end="",
        )
        return
    cluster = _connect(context, namespace)
    submission.submit(cluster, job, launch(Settings.of(cluster)), promote=not no_promote)
    _follow(cluster, job.name, as_json, max(start_deadline, 120))


@app.command()
def logs(name: Name, as_json: Json = False, context: Context = None, namespace: Namespace = None) -> None:
    """Follow a training from its start, and end as `train` does."""
    _follow(_connect(context, namespace), name, as_json)


@app.command()
def status(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Default: every training.")] = None,
    as_json: Json = False,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Show the trainings of the last day, and what holds any of them up."""
    from tfleet.cluster import submission

    trainings = submission.status(_connect(context, namespace), name)
    if as_json:
        print(json.dumps({"trainings": trainings}))
        return
    print(f"{'STATE':<11}{'WORKERS':<9}{'STARTED':<22}NAME")
    for entry in trainings:
        print(f"{entry['state']:<11}{entry['workers']:<9}{entry['started']:<22}{entry['name']}")
        for cause in entry["causes"]:
            print(f"  {cause}")


@app.command()
def cancel(name: Name, context: Context = None, namespace: Namespace = None) -> None:
    """Stop a training at a checkpoint, and release its pods."""
    from tfleet.cluster import submission

    submission.cancel(_connect(context, namespace), name)
    print(f"{name} is stopped. The same `train` command resumes it.")


@app.command()
def check(context: Context = None, namespace: Namespace = None) -> None:
    """Test the volume, NetworkPolicy and GPUs with pods of its own."""
    from tfleet.cluster.check import check

    raise typer.Exit(0 if check(_connect(context, namespace)) else 1)


def _administer(context: str | None, namespace: str | None, *command: object, name: str | None) -> None:
    """Runs a command in the admin pod, and prints its result."""
    from tfleet.cluster.toolbox import admin
    from tfleet.names import check_name

    if name is not None:
        check_name(name)
    box = admin(_connect(context, namespace))
    try:
        print(box.run(*command), end="")
    except KeyboardInterrupt:
        raise Interrupted(
            "Detached. The command goes on in the cluster; `versions` shows the outcome."
        ) from None


@app.command()
def versions(name: Name, as_json: Json = False, context: Context = None, namespace: Namespace = None) -> None:
    """List a model's versions."""
    _administer(context, namespace, "tfleet", "versions", name, *(["--json"] if as_json else []), name=name)


@app.command()
def promote(
    name: Name,
    version: Version,
    no_trial: Annotated[bool, Option("--no-trial", help="Do not first load it in a spare server.")] = False,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Serve a version if the servers can load it, and return once every replica answers with it."""
    from tfleet.cluster.manifests import IN_POD

    trial = "--no-trial" if no_trial else "--trial"
    _administer(context, namespace, *IN_POD, "promote", trial, "--", name, version, name=name)


@app.command()
def rollback(name: Name, context: Context = None, namespace: Namespace = None) -> None:
    """Serve the version that was live before, and return once every replica answers with it."""
    from tfleet.cluster.manifests import IN_POD

    _administer(context, namespace, *IN_POD, "rollback", name, name=name)


@app.command()
def retire(name: Name, context: Context = None, namespace: Namespace = None) -> None:
    """Stop serving a model. Its versions stay, and `promote` serves one again."""
    from tfleet.cluster.manifests import IN_POD

    _administer(context, namespace, *IN_POD, "retire", name, name=name)


@app.command()
def repair(context: Context = None, namespace: Namespace = None) -> None:
    """Write a damaged store.json, models.config or canary.config again."""
    _administer(context, namespace, "tfleet", "repair", name=None)


def _seconds(duration: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smh])", duration)
    if match and 0 < (seconds := float(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]]) <= 86400:
        return seconds
    raise InputError(f"--judge got {duration!r}. Expected a time of up to a day, such as 90s, 10m or 2h.")


@app.command()
def canary(
    name: Name,
    version: Annotated[int | None, Argument(metavar="[VERSION]", help="A number from `versions`.")] = None,
    share: Annotated[float | None, Option(help="Its percentage. Default: one replica's.")] = None,
    judge: Annotated[str | None, Option(metavar="TIME", help="Promote or stop it after, say, 10m.")] = None,
    stop: Annotated[bool, Option("--stop", help="End the canary. `promote` ends it too.")] = False,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Send a share of the traffic to a version. With --judge, exit 3 if it did worse and was stopped."""
    from tfleet.cluster.manifests import IN_POD

    if stop == (version is not None) or (stop and judge):
        raise InputError("Expected either a VERSION to try, or --stop.")
    if share is not None and not 0.01 <= share <= 50:
        raise InputError(f"--share got {share:g}. Expected a percentage from 0.01 to 50.")
    given = [f"--share={share}"] if share else []
    given += [] if judge is None else [f"--judge-seconds={_seconds(judge)}"]
    _administer(
        context, namespace, *IN_POD, "canary", *given, "--", name, *([] if stop else [version]), name=name
    )


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def predict(
    command: typer.Context,
    name: Name,
    file: Annotated[Path, Argument(metavar="FILE", help="Rows or images on this machine.")],
    output: Annotated[Path | None, Option("-o", "--out", help="Default: standard output.")] = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Predict a file with the cluster's servers. Further options go to `tfleet predict`."""
    from tfleet.cluster import archive
    from tfleet.store import files

    file = file.resolve()
    contents = archive.contents(file)
    if output and (output.resolve() == file or output.is_dir() or not output.parent.is_dir()):
        raise InputError(
            f"--out got {output}. Expected a file other than the input, in a folder that exists."
        )
    answer = f"/tmp/{output.name if output else 'predictions.csv'}"
    with open_toolbox(context, namespace, name) as box, tempfile.TemporaryDirectory() as folder:
        box.upload(contents, _INPUT)
        predict = ["tfleet", "predict", name, f"./{file.name}", "--server=tfleet-stable:8500", "-o", answer]
        replace(box, names={answer: str(output or "standard output")}).run(
            "env", "-C", _INPUT, *predict, *command.args
        )
        box.download(answer, Path(folder))
        [received] = Path(folder).iterdir()
        if output:
            with files.scratch(output.parent) as draft:
                files.commit(Path(shutil.move(received, draft)), output)
        else:
            with received.open("rb") as rows:
                shutil.copyfileobj(rows, sys.stdout.buffer)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def evaluate(
    command: typer.Context,
    name: Name,
    file: Annotated[Path, Argument(metavar="FILE", help="Labelled data on this machine.")],
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Score a version on a labelled file. Further options, such as --version, go to `tfleet evaluate`."""
    from tfleet.cluster import archive

    contents = archive.contents(file := file.resolve())
    with open_toolbox(context, namespace, name) as box:
        box.upload(contents, _INPUT)
        print(
            box.run("env", "-C", _INPUT, "tfleet", "evaluate", name, f"./{file.name}", *command.args), end=""
        )


@app.command()
def upload(
    path: Annotated[Path, Argument(metavar="FILE_OR_FOLDER", help="Data on this machine.")],
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Put data on the volume, and print the path by which a job can name it."""
    from tfleet.cluster import archive, bundle

    path = path.resolve()
    contents = archive.contents(path)
    folder = bundle.folder_for(contents, bundle.DATASETS)
    with open_toolbox(context, namespace) as box:
        box.provide({folder: contents})
    print(folder / path.name)


@app.command()
def download(
    name: Name,
    run: Annotated[int | None, Argument(metavar="[RUN]", help="Default: the latest.")] = None,
    store: Annotated[Path, Option(help="The folder to copy it into.")] = Path("cluster-store"),
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Copy a run and the version that it made into a store on this machine."""
    from tfleet.cluster.manifests import IN_POD, STORE
    from tfleet.store import Store
    from tfleet.store.run import Run
    from tfleet.store.run_state import RunResult

    local = Store.at(store)
    with open_toolbox(context, namespace, name) as box:
        remote = PurePosixPath(box.run(*IN_POD, "locate", name, *([] if run is None else [run])).strip())
        copy = Run(local.runs(name) / remote.name)
        _fetch(box, remote, copy.path)
        local.create()
        print(copy.path)
        if result := copy.load(RunResult):
            version = local.version(name, result.version)
            remote = STORE / version.relative_to(local.root)
            if not box.run(*IN_POD, "absent", remote).strip():  # else it has been pruned
                _fetch(box, remote, version)
                say(f"version  {version}")


def _fetch(box: "Toolbox", remote: PurePosixPath, target: Path) -> None:
    from tfleet.store import files

    if target.exists():
        raise InputError(f"{target} exists already. Remove it, or name another folder with --store.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with files.scratch(target.parent) as draft:
        box.download(remote, draft)
        files.commit(draft / remote.name, target)
