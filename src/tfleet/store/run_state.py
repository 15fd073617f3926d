"""What a run has reached. Each class is one JSON file in the run's folder."""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from tfleet.store.versions import Verdict


class State(BaseModel):
    file: ClassVar[str]


class Trained(State):
    """Training has finished, and its last checkpoint is written."""

    file = "trained.json"

    steps: int
    examples_per_second: float
    gpu: bool
    validation: dict[str, float] = {}  # the final model's metrics on the validation rows
    unservable: str | None = None  # why the model has no export, if it has none


class Outline(State):
    """The model's layers, for the report."""

    file = "model.json"

    layers: list[dict[str, Any]] = []
    parameters: int = 0
    trainable: int = 0
    optimizer: str | None = None
    batch_size: int | None = None


class Judged(State):
    """The gate has compared the export with this live version, and a version may have been added since."""

    file = "judged.json"

    live: int | None


class RunResult(State):
    """The run has a version. This is what `train --json` prints."""

    file = "result.json"

    name: str
    version: int
    live: bool
    gate: Verdict
    export: str
    metrics: dict[str, float]
    validation: dict[str, float] = {}
    steps: int
    resumed_from_step: int
    restarts: int
    examples_per_second: float
    run: str


Ending = Literal["running", "published", "refused", "stopped", "failed", "killed"]


class RunOutcome(State):
    """How the last attempt at the run ended, for monitoring."""

    file = "outcome.json"

    outcome: Ending
    message: str = ""
    time: float
