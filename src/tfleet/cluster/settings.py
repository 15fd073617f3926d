"""What the platform team chose when it installed k8s/."""

from dataclasses import dataclass
from importlib.metadata import version

from tfleet.cluster.kube_api import Cluster
from tfleet.errors import InputError


@dataclass(frozen=True)
class Settings:
    """The defaults name the images that `make image` and `make image-gpu` build."""

    image: str = f"localhost/tfleet:{version('tfleet')}"
    gpu_image: str = f"localhost/tfleet-gpu:{version('tfleet')}"
    allow_open_worker_ports: bool = False

    @classmethod
    def of(cls, cluster: Cluster) -> "Settings":
        found = cluster.get("configmaps", "tfleet")
        if found is None:
            raise InputError(
                f"tfleet is not installed in the namespace {cluster.namespace} of context {cluster.context}. "
                "Name another with --namespace, or install it with `kubectl apply -k k8s/overlays/cpu`."
            )
        data = found.get("data", {})
        return cls(
            image=data.get("image", cls.image),
            gpu_image=data.get("gpuImage", cls.gpu_image),
            allow_open_worker_ports=data.get("allowOpenWorkerPorts") == "true",
        )

    def image_for(self, gpus: int) -> str:
        return self.gpu_image if gpus else self.image
