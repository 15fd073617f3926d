"""One namespace of a cluster, as plain dictionaries."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes import client, config
from kubernetes.stream import ws_client

from tfleet.errors import InputError, TfleetError

Object = dict[str, Any]
Labels = Mapping[str, str]

DEFAULT_NAMESPACE = "tfleet"
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_GROUPS = {
    "jobs": "apis/batch/v1",
    "deployments": "apis/apps/v1",
    "networkpolicies": "apis/networking.k8s.io/v1",
}
_PLURALS = {"Job": "jobs", "Service": "services", "NetworkPolicy": "networkpolicies"}


class Unreachable(TfleetError):
    """The API server gave no answer. It may give one later."""


class Missing(TfleetError):
    """There is no such object."""


class Conflict(TfleetError):
    """An object of that name exists already, or is not the one that was meant."""


def _kubeconfig() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


def namespace_for(context: str | None, namespace: str | None) -> str:
    """The namespace asked for, or else the context's own, or else the one that k8s/ installs into."""
    if namespace:
        return namespace
    try:
        contexts, current = config.list_kube_config_contexts(_kubeconfig())
    except (config.ConfigException, yaml.YAMLError):
        return DEFAULT_NAMESPACE
    chosen = next((entry for entry in contexts if entry["name"] == context), current)
    return chosen["context"].get("namespace") or DEFAULT_NAMESPACE


@dataclass(frozen=True)
class Cluster:
    api: Any
    context: str
    namespace: str

    @classmethod
    def connect(cls, context: str | None = None, namespace: str | None = None) -> "Cluster":
        """The cluster of a kubectl context: by default, the current one."""
        settings = client.Configuration()
        try:
            config.load_kube_config(_kubeconfig(), context, settings, persist_config=False)
            context = context or config.list_kube_config_contexts(_kubeconfig())[1]["name"]
        except (config.ConfigException, yaml.YAMLError) as error:
            if context:
                raise InputError(f"Cannot use the context {context!r} of {_kubeconfig()}: {error}") from None
            raise InputError(
                f"No Kubernetes cluster is configured in {_kubeconfig()}: {error}\n"
                "To create one on this machine, with the image loaded and shared storage mounted, run this "
                "in tfleet's repository:\n    make kind-up"
            ) from None
        return cls._with(settings, context, namespace_for(context, namespace))

    @classmethod
    def inside(cls) -> "Cluster":
        """The cluster and namespace of the pod that we are running in."""
        if not ACCOUNT.exists():
            raise InputError("This pod has no API token. Run the command in deployment/tfleet-admin.")
        settings = client.Configuration()
        config.load_incluster_config(settings)
        return cls._with(settings, "in-cluster", (ACCOUNT / "namespace").read_text())

    @classmethod
    def _with(cls, settings: Any, context: str, namespace: str) -> "Cluster":
        settings.retries = urllib3.Retry(total=3, backoff_factor=0.3, raise_on_status=False)
        return cls(client.ApiClient(settings), context, namespace)

    def _prepare(self, method: str, path: str, query: Mapping[str, Any], body: Any = None) -> Any:
        group = _GROUPS.get(path.partition("/")[0], "api/v1")
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return self.api.param_serialize(
            method,
            f"/{group}/namespaces/{{namespace}}/{path}",
            path_params={"namespace": self.namespace},
            query_params=list(query.items()),
            header_params={"Content-Type": kind},
            body=body,
            auth_settings=["BearerToken"],
            collection_formats={"command": "multi"},
        )

    def _request(self, method: str, path: str, body: Any = None, **query: Any) -> urllib3.BaseHTTPResponse:
        timeout = (5, 20 if query.get("follow") else 60)  # a lost node closes no connection
        try:
            response = self.api.call_api(*self._prepare(method, path, query, body), timeout).response
            if response.status < 300:
                return response if query.get("follow") else _loaded(response)
            reason = _message(response.data)
        except (urllib3.exceptions.HTTPError, client.ApiException) as error:
            cause = getattr(error, "reason", None) or error
            raise Unreachable(f"Cannot reach the cluster of context {self.context}: {cause}") from None
        if response.status == 429 or response.status >= 500:
            raise Unreachable(f"The cluster of context {self.context} cannot answer now: {reason}")
        advice = {401: " Log in again.", 403: " The role tfleet-submitter allows all that tfleet needs."}
        kind = {404: Missing, 409: Conflict, 400: InputError, 422: InputError}.get(
            response.status, TfleetError
        )
        raise kind(f"The cluster refused {method} {path}: {reason}.{advice.get(response.status, '')}")

    def get(self, plural: str, name: str) -> Object | None:
        try:
            return self._request("GET", f"{plural}/{name}").json()
        except Missing:
            return None

    def select(self, plural: str, labels: Labels, fields: str = "") -> list[Object]:
        """The matching objects, oldest first."""
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        found = self._request("GET", plural, labelSelector=selector, fieldSelector=fields).json()["items"]
        return sorted(found, key=lambda item: item["metadata"]["creationTimestamp"])

    def create(self, manifest: Object, *, dry_run: bool = False) -> Object:
        # Without strict validation, the server drops a misspelled field of a pod patch.
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        return self._request("POST", _PLURALS[manifest["kind"]], manifest, **query).json()

    def patch(self, plural: str, name: str, change: Object) -> None:
        self._request("PATCH", f"{plural}/{name}", change)

    def delete(self, plural: str, name: str, uid: str | None = None) -> None:
        """Deletes an object if it is there, and then what it owns. With `uid`, no other of its name."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid} if uid else {}}
        with suppress(Missing, Conflict):
            self._request("DELETE", f"{plural}/{name}", options)

    def log(self, pod: str, container: str, lines: int) -> str:
        response = self._request("GET", f"pods/{pod}/log", container=container, tailLines=lines)
        return response.data.decode(errors="replace")

    def follow_log(self, pod: str, container: str, since: str = "") -> Iterator[tuple[str, str]]:
        """Each line with its time, until the container ends, falls silent or is cut off."""
        query = {"container": container, "follow": True, "timestamps": True}
        start = {"sinceTime": f"{since[:19]}Z"} if since.endswith("Z") else {}  # it takes whole seconds
        response = self._request("GET", f"pods/{pod}/log", **query, **start)
        try:
            for line in response:
                time, _, text = line.decode(errors="replace").partition(" ")
                yield time, text
        except urllib3.exceptions.HTTPError:
            return
        finally:
            response.close()

    def execute(self, pod: str, container: str, command: list[str]) -> Any:
        """Starts a command in a pod, and returns the socket of its input and output."""
        query = {"container": container, "command": command, "stdin": True, "stdout": True, "stderr": True}
        method, url, headers, *_ = self._prepare("GET", f"pods/{pod}/exec", query)
        try:
            return ws_client.websocket_call(
                self.api.configuration,
                method,
                url,
                headers=headers,
                binary=True,
                capture_all=False,
                _preload_content=False,
            )
        except client.ApiException as error:
            raise TfleetError(f"Cannot run a command in the pod {pod}: {error.reason}") from None


def _loaded(response: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
    response.read(cache_content=True)
    return response


def _message(body: bytes) -> str:
    try:
        return json.loads(body)["message"]
    except (ValueError, KeyError):  # a proxy's page
        return body.decode(errors="replace")[:200]
