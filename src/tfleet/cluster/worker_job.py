"""The driver's watch over its workers."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from tfleet.cluster import manifests, pods
from tfleet.cluster.kube_api import Cluster, Conflict, Missing, Object, Unreachable
from tfleet.cluster.launch import CONTAINER, Launch
from tfleet.cluster.waiting import POLL_SECONDS
from tfleet.errors import InputError, TfleetError
from tfleet.store import fence
from tfleet.store.run import Run
from tfleet.store.run_state import Trained
from tfleet.supervise.rendezvous import failure

_LOSSES = "batch.kubernetes.io/job-index-ignored-failure-count"


@dataclass(frozen=True)
class WorkerJob:
    """Runs a run's workers as an Indexed Job, and returns when they have finished."""

    cluster: Cluster
    launch: Launch
    driver_job: str
    driver_uid: str

    def __call__(self, run: Run) -> None:
        *network, manifest = manifests.workers(
            run.name,
            PurePosixPath(run.path),
            self.launch,
            self.driver_job,
            self.driver_uid,
            str(fence.own() or ""),
        )
        for part in network:
            with suppress(Conflict):  # from a driver pod that this one replaces
                self.cluster.create(part)
        job = self.cluster.create(manifest)
        try:
            self._watch(run, job)
        except BaseException:
            # Workers that cannot train hold no GPUs. A successor's Job has the same name.
            self.cluster.delete("jobs", pods.name_of(job), uid=job["metadata"]["uid"])
            raise

    def _watch(self, run: Run, job: Object) -> None:
        report, whole_at, counts = pods.Reporter(), time.monotonic(), None
        size = self.launch.workers
        while True:
            time.sleep(POLL_SECONDS if size < 16 else 2)
            fence.check()
            if run.load(Trained):  # the workers leave by themselves
                return
            # The workers do not need the API server, so its absence ends nothing.
            with suppress(Unreachable):
                current = self.cluster.get("jobs", pods.name_of(job))
                if current is None:
                    raise TfleetError(
                        f"The job {pods.name_of(job)} was deleted. The same command resumes it."
                    )
                status = current["status"]
                if status.get("ready", 0) == size and status == counts:  # nothing to ask the pods
                    whole_at = time.monotonic()
                    continue
                members = pods.pods_of(self.cluster, job)
                codes = [(pods.state(pod, "terminated") or {}).get("exitCode") for pod in members]
                self._raise_if_failed(run, current, members, codes)
                self._forget_losses(members)
                counts = status
                causes = pods.causes(self.cluster, current, members)
                report(causes)
                running = sum(pods.state(pod, "running") is not None for pod in members) + codes.count(0)
                if running >= size or current["spec"].get("suspend"):
                    whole_at = time.monotonic()
                elif time.monotonic() - whole_at > self.launch.start_deadline:
                    raise TfleetError(
                        f"Only {running} of {size} workers had started after {self.launch.start_deadline} s, "
                        "so all were released. Ask for fewer, or wait longer with --start-deadline."
                        + "".join(f"\n  {cause}" for cause in causes[:5])
                    )

    def _raise_if_failed(self, run: Run, job: Object, members: list[Object], codes: list[int | None]) -> None:
        if run.load(Trained):
            return
        if starved := next(filter(pods.ran_out_of_memory, members), None):
            raise TfleetError(f"pod {pods.name_of(starved)} {pods.cause(starved)}")
        verdicts = [code for code in codes if code in manifests.WORKER_VERDICTS]
        if not verdicts and not pods.condition(job, "Failed"):
            return
        if error := failure(run, job["metadata"]["uid"]):
            raise error
        message = "The workers failed."
        for pod, code in zip(members, codes, strict=True):
            if code not in (None, 0, 137, 143):
                message = f"pod {pods.name_of(pod)} {pods.cause(pod)}"
                with suppress(Missing, InputError):  # a container that never ran has no log
                    message += "\n" + self.cluster.log(pods.name_of(pod), CONTAINER, 30)
                break
        raise TfleetError(message)

    def _forget_losses(self, members: list[Object]) -> None:
        """Keeps the wait for a replacement at 10 s.

        Kubernetes doubles it with each loss of an index, even one that the failure policy ignores, up to ten
        minutes: https://github.com/kubernetes/kubernetes/issues/130881. Each pod carries the count.
        """
        for pod in members:
            if pod["metadata"].get("annotations", {}).get(_LOSSES, "0") != "0" and not pods.is_over(pod):
                with suppress(Missing):
                    self.cluster.patch(
                        "pods", pods.name_of(pod), {"metadata": {"annotations": {_LOSSES: "0"}}}
                    )
