"""`tfleet.train`: the `train` command for Python."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfleet import pipeline
from tfleet.errors import InputError
from tfleet.job import load_job
from tfleet.pipeline.default_name import check_default_name
from tfleet.store import Store
from tfleet.store.run import Run
from tfleet.supervise.fork_server import ForkServer
from tfleet.supervise.local import LocalWorkers


@dataclass(frozen=True)
class Result:
    """What `tfleet train --json` prints.

    Attributes:
        name: The model's name.
        version: The number of the new version.
        live: Whether it is served. False if the gate refused it, or with `promote=False`.
        gate: The gate's verdict, with `passed` and `reason`.
        export: The version's folder, which is a SavedModel.
        metrics: Its scores on the test rows.
        validation: The same scores on the validation rows.
        steps: The training steps taken.
        resumed_from_step: The step at which the workers last started; 0 for an undisturbed run.
        restarts: How often the workers were restarted in this call.
        examples_per_second: The training speed, over all workers.
        run: The run's folder, with `report.html` and the TensorBoard logs.

    Example:
        result = tfleet.train("sales.csv", "price")
        print(result.metrics["r2"], result.predict(new_rows)["prediction"])
    """

    name: str
    version: int
    live: bool
    gate: dict[str, Any]
    export: str
    metrics: dict[str, float]
    validation: dict[str, float]
    steps: int
    resumed_from_step: int
    restarts: int
    examples_per_second: float
    run: str

    @property
    def history(self) -> Any:
        """A DataFrame of the loss and metrics, with a row for each epoch."""
        import pandas as pd

        return pd.DataFrame.from_dict(Run(Path(self.run)).history(), orient="index").rename_axis("epoch")

    def predict(self, data: Any) -> Any:
        """This version's answers, as `tfleet.Client.predict` gives them, without a server."""
        from tfleet.client import Client

        with Client(self.name, store=Run(Path(self.run)).store.root, version=self.version) as client:
            return client.predict(data)


def train(
    data: Any,
    target: str | Sequence[str] | None = None,
    *,
    model: Callable[..., Any] | str | None = None,
    name: str | None = None,
    store: str | Path | None = None,
    workers: int = 1,
    gpu: bool = False,
    promote: bool = True,
    open_ports: bool = False,
    settings: Mapping[str, Any] | None = None,
    **training: Any,
) -> Result:
    """Trains a model on this machine and publishes it. The same call resumes an interrupted run.

        result = tfleet.train(frame, "charges", model=build, name="charges", workers=2, epochs=50)

    Args:
        data: A job file, a data file or folder, a DataFrame, or `(x, y)` as arrays or dicts of arrays.
        target: The column or columns to predict.
        model: A `build(task)` function, or "FILE.py:FUNCTION". By default, tfleet's own model.
        name: The model's name. By default, the file's.
        store: The folder of runs and models. By default $TFLEET_STORE, or ./store.
        workers: How many processes share each batch.
        gpu: Give each worker one of this machine's GPUs.
        promote: Serve the version if it passes the gate.
        open_ports: Run several workers on this machine's own network, where anyone can use them.
        settings: Any keys of the job file by dotted path, as in `{"data.drop": ["id"]}`.
        **training: Keys of the job's `train` section, such as `epochs` and `batch_size`.
    """
    ForkServer.start()
    overrides = {f"train.{key}": value for key, value in training.items()}
    overrides |= {
        key: value for key, value in {"data.target": target, "name": name}.items() if value is not None
    }
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(data, str | os.PathLike):
            from tfleet.data import memory

            fields = memory.save(data, Path(folder))
            data = fields.pop("path")
            overrides = (
                {"name": "model"} | {f"data.{key}": value for key, value in fields.items()} | overrides
            )
        if model is not None:
            overrides["model"] = _model_file(model, Path(folder))
        overrides |= settings or {}
        job = load_job(Path(data), overrides)
        place = Store.at(store or os.environ.get("TFLEET_STORE", "store"))
        if "name" not in overrides:
            check_default_name(Path(data), job, place)
        result = pipeline.train(job, place, workers=LocalWorkers(workers, gpu, open_ports), promote=promote)
    return Result(**result.model_dump())


def _model_file(model: Any, folder: Path) -> str:
    if isinstance(model, str):
        return str(Path(model).absolute())  # else it would be taken relative to a job file
    if hasattr(model, "train_step") or not callable(model):
        raise InputError(
            f"`model` is a {type(model).__name__}. Expected a function build(task) that makes and compiles "
            "the model, because each worker builds its own."
        )
    import cloudpickle

    (path := folder / "model.pickle").write_bytes(cloudpickle.dumps(model))
    return str(path)
