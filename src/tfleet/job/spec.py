"""A job: the data, the model, and how to train and judge it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, model_serializer, model_validator

from tfleet.job.base import Count, JobPath, Section
from tfleet.job.data import DataSpec
from tfleet.job.gate import GateSpec
from tfleet.names import check_name

Fraction = Annotated[float, Field(ge=0, lt=1)]


class ModelRef(Section):
    """`model.py:build`: the function that builds the model."""

    path: JobPath
    function: str

    @model_validator(mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        path, _, function = value.rpartition(":") if ":" in value else (value, "", "build")
        return {"path": path, "function": function}

    @model_serializer
    def _join(self) -> str:
        return f"{self.path}:{self.function}"


class Augment(Section):
    """Random changes to training images."""

    rotation: Annotated[float, Field(ge=0, le=180)] = 0  # degrees each way
    shift: Fraction = 0
    zoom: Fraction = 0
    flip: bool = False


class TrainSpec(Section):
    epochs: Count | None = None  # None: the default model's own choice, or 100
    batch_size: Count | None = None  # over all workers; None: the default model's own choice, or 32
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    shuffle: bool = True
    patience: Count | None = None
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(ge=0)]] | None = None
    scale_target: bool | Literal["auto"] = "auto"
    one_hot: bool | Literal["auto"] = "auto"
    augment: Augment | None = None
    start_from: Count | Literal["live"] | None = None
    continue_from: Count | None = None  # a run of the same name
    precision: Literal["float32", "mixed_bfloat16", "mixed_float16"] = "float32"
    gradient_precision: Literal["float32", "bfloat16", "float16"] = "float32"  # between workers
    xla: bool | Literal["auto"] = "auto"
    eager: bool = False
    histograms: bool = False
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 30
    stall_seconds: Annotated[float, Field(gt=0)] = 600  # after which workers on GPUs are restarted


class Job(Section):
    name: Annotated[str, AfterValidator(check_name)]
    data: DataSpec
    model: ModelRef | None = None
    params: dict[str, JsonValue] = {}
    train: TrainSpec = TrainSpec()
    gate: GateSpec = GateSpec()

    def files(self) -> list[Path]:
        """The data and model paths that the job names."""
        return self.data.files() + ([self.model.path] if self.model else [])
