"""What a forked child can be asked to do. `entries.py` carries each request out."""

from pathlib import Path

from tfleet.ipc.messages import Message
from tfleet.job.spec import Job
from tfleet.store.versions import Verdict


class Request(Message):
    pass


class Train(Request):
    """Be one worker of a run."""

    run: Path
    rank: int
    threads: int
    gpu: int | None


class Export(Request):
    """Write a trained run's SavedModel."""

    run: Path
    folder: Path


class Evaluate(Request):
    """Verify an artifact, score it on a dataset's test rows and put it through the gate."""

    artifact: Path
    data: Path
    job: Job
    store: Path
    live: int | None  # the version to beat
    best: int | None  # an earlier and better one, which it must stay near
    expected: Path  # the answers that the artifact must give on the first training rows
    tolerance: float
    predictions: Path  # where to leave a sample of its answers


class Evaluation(Message):
    """The reply to `Evaluate`."""

    metrics: dict[str, float]
    gate: Verdict
