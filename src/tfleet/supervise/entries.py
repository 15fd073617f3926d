"""Where a forked child begins. The fork server imports this, and with it TensorFlow, before it forks."""

from contextlib import ExitStack

from tfleet.data.dataset import Dataset
from tfleet.engine import worker
from tfleet.evaluate import gate, metrics
from tfleet.export.saved_model import export_run
from tfleet.export.verify import verify
from tfleet.ipc.link import Link
from tfleet.runtime.artifact import Artifact
from tfleet.store import Store
from tfleet.store.run import Run
from tfleet.supervise.requests import Evaluate, Evaluation, Export, Request, Train


def carry_out(request: Request, link: Link) -> None:
    match request:
        case Train():
            worker.main(link, Run(request.run), rank=request.rank, threads=request.threads, gpu=request.gpu)
        case Export():
            export_run(Run(request.run), request.folder, link.note)
        case Evaluate():
            link.send(_evaluate(request))


def _evaluate(request: Evaluate) -> Evaluation:
    data = Dataset(request.data)
    with ExitStack() as stack:
        candidate = stack.enter_context(Artifact(request.artifact))
        live, best = (
            stack.enter_context(Artifact.of(Store(request.store), request.job.name, number))
            if number
            else None
            for number in (request.live, request.best)
        )
        verify(candidate, data, request.expected, request.tolerance)
        weights = data.schema.class_weights(request.job.train.class_weight)
        scored = metrics.score(candidate, data, weights)
        verdict = gate.judge(
            candidate, data, request.job.gate, live=live, best=best, weights=weights, scored=scored
        )
    metrics.save_sample(scored, data.schema, request.predictions)
    return Evaluation(metrics=metrics.metrics(scored.outcomes, data.schema), gate=verdict)
