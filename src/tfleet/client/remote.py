"""A model on a server: the channel, deadlines and retries."""

import json
import random
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import grpc
from grpc import StatusCode

from tfleet import wire
from tfleet.client.model import (
    Answer,
    Arrays,
    Description,
    ExportInfo,
    Result,
    changed_midway,
    joined,
    reason,
)
from tfleet.errors import InputError, TfleetError
from tfleet.wire import serving_pb2

Tls: TypeAlias = bool | str | Path | grpc.ChannelCredentials

_CHANNEL_OPTIONS = {
    "grpc.service_config": json.dumps({"loadBalancingConfig": [{"round_robin": {}}]}),
    "grpc.max_receive_message_length": -1,
    # The defaults would keep looking for replaced pods, and wait minutes to reconnect to a restarted one.
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
}
# Predicting changes nothing, so a call that was shed, or cut off by a server that stopped, can be repeated.
_PASSING = {StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED, StatusCode.CANCELLED}
_MOST_REPLICAS_ASKED = 64
# A cluster's front door sends a call to the track that this header names. A server ignores it.
_TRACKS = [[("tfleet-track", track)] for track in ("stable", "canary")]


class Refused(InputError):
    """The server found fault with the request."""

    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


def _channel(server: str, tls: Tls) -> grpc.Channel:
    if server.startswith(("http://", "https://")) or ":" not in server:
        raise InputError(f"The server {server!r} is not a gRPC address. Expected one like localhost:8500.")
    options = list(_CHANNEL_OPTIONS.items())
    if tls is False:
        return grpc.insecure_channel(server, options)
    if not isinstance(tls, grpc.ChannelCredentials):
        tls = grpc.ssl_channel_credentials(None if tls is True else Path(tls).read_bytes())
    return grpc.secure_channel(server, tls, options)


def _authorization(token: str | None, tls: Tls) -> list[tuple[str, str]]:
    if token is None:
        return []
    if tls is False:
        raise InputError(
            "A token would cross the network in plain text. Turn on TLS, or leave the token out."
        )
    if not re.fullmatch(r"[\w.~+/=-]+", token.strip(), re.ASCII):
        raise InputError("The token is empty or has other characters than letters, digits and . _ ~ + / = -")
    return [("authorization", f"Bearer {token.strip()}")]


class RemoteModel:
    def __init__(
        self,
        name: str,
        server: str,
        *,
        version: int | None = None,
        timeout: float = 30,
        retries: int = 7,
        tls: Tls = False,
        token: str | None = None,
    ) -> None:
        self._headers = _authorization(token, tls)
        self._name, self._server, self._version = name, server, version
        self._timeout, self._retries = timeout, retries
        self._channel = _channel(server, tls)
        self._predict = self._method("Predict", serving_pb2.PredictResponse)
        self._metadata = self._method("GetModelMetadata", serving_pb2.GetModelMetadataResponse)
        self._schemas: dict[int, ExportInfo] = {}

    def close(self) -> None:
        self._channel.close()

    def version(self) -> int:
        return self._signatures()[0]

    def describe(self) -> Description:
        self._schemas = {}  # another store's version can have the same number
        return Description(*self._with_schema(self._signatures))

    def run(self, signature: str, feeds: Arrays) -> Answer:
        outputs, schema = self._with_schema(lambda: self._ask(signature, feeds, self._version))
        return Answer(outputs, schema.classes)

    def _signatures(self) -> tuple[int, Any]:
        request = serving_pb2.GetModelMetadataRequest(
            model_spec={"name": self._name}, metadata_field=["signature_def"]
        )
        if self._version is not None:
            request.model_spec.version.value = self._version
        reply = self._call_version(self._metadata, request)
        signatures = serving_pb2.SignatureDefMap.FromString(reply.metadata["signature_def"].value)
        return reply.model_spec.version.value, dict(signatures.signature_def)

    def _with_schema(self, call: Callable[[], tuple[int, Result]]) -> tuple[Result, ExportInfo]:
        """A reply with the schema of the version that gave it, which in a rollout can change at any call."""
        for _ in range(3):
            version, result = call()
            if schema := self._schemas.get(version) or self._fetch_schema(version):
                self._schemas[version] = schema
                return result, schema
        raise changed_midway()

    def _fetch_schema(self, version: int) -> ExportInfo | None:
        """Asks replica after replica, since only a canary may have the version. None if it has just gone."""
        for _ in range(_MOST_REPLICAS_ASKED):
            try:
                return ExportInfo.from_outputs(self._ask(wire.DESCRIBE_SIGNATURE, {}, version)[1])
            except Refused as error:
                if error.code != StatusCode.NOT_FOUND:  # the version is there, without the signature
                    return ExportInfo()
        return None

    def _ask(self, signature: str, feeds: Arrays, version: int | None) -> tuple[int, Arrays]:
        request = wire.predict_request(self._name, signature, feeds, version)
        try:
            reply = self._call_version(self._predict, request)
        except Refused as error:
            if error.code != StatusCode.RESOURCE_EXHAUSTED or max(map(len, feeds.values()), default=0) < 2:
                raise
            return self._ask_in_halves(signature, feeds, version)
        outputs = {name: wire.to_array(tensor) for name, tensor in sorted(reply.outputs.items())}
        return reply.model_spec.version.value, outputs

    def _ask_in_halves(self, signature: str, feeds: Arrays, version: int | None) -> tuple[int, Arrays]:
        """For rows whose answers are more than `tfleet serve` puts in one reply."""
        half = max(map(len, feeds.values())) // 2
        version, first = self._ask(signature, {name: rows[:half] for name, rows in feeds.items()}, version)
        _, second = self._ask(signature, {name: rows[half:] for name, rows in feeds.items()}, version)
        return version, joined([Answer(first, {}), Answer(second, {})]).outputs

    def _method(self, name: str, reply: Any) -> Any:
        return self._channel.unary_unary(f"/{wire.PREDICTION_SERVICE}/{name}", None, reply.FromString)

    def _call_version(self, method: Any, request: Any) -> Any:
        """A call that names a version goes to whichever track has it."""
        if not request.model_spec.HasField("version"):
            return self._call(method, request, [])
        try:
            return self._call(method, request, _TRACKS[0])
        except Refused as error:
            if error.code != StatusCode.NOT_FOUND:
                raise
        return self._call(method, request, _TRACKS[1])

    def _call(self, method: Any, request: Any, headers: list[tuple[str, str]]) -> Any:
        # Not gRPC's retryPolicy, which stops at five attempts whatever `retries` asks for.
        data, deadline, attempt = request.SerializeToString(), time.monotonic() + self._timeout, 0
        while True:
            try:
                return method(data, timeout=deadline - time.monotonic(), metadata=self._headers + headers)
            except grpc.RpcError as error:
                code, details = error.code(), error.details() or ""
            pause = min(0.05 * 2**attempt, 2) * random.uniform(0.5, 1)
            attempt += 1
            hopeless = code not in _PASSING or "larger than max" in details or wire.FEWER_ROWS in details
            if hopeless or attempt > self._retries or time.monotonic() + pause > deadline:
                raise self._explain(code, details)
            time.sleep(pause)

    def _explain(self, code: StatusCode, details: str) -> TfleetError:
        server = f"The server at {self._server}"
        match code:
            case StatusCode.NOT_FOUND:
                return Refused(f"{server} does not serve this model or version ({details}).", code)
            case StatusCode.INVALID_ARGUMENT | StatusCode.FAILED_PRECONDITION:
                return Refused(f"{server} refused the input: {reason(details)}", code)
            case StatusCode.RESOURCE_EXHAUSTED if wire.FEWER_ROWS in details:
                return Refused(f"{server} refused the input: {details}", code)
            case StatusCode.UNAUTHENTICATED:
                return TfleetError(
                    f"{server} does not know this client. Give it a token that the cluster lists: `token=` "
                    "for a Client, and TFLEET_TOKEN for `tfleet predict`."
                )
            case StatusCode.DEADLINE_EXCEEDED:
                return TfleetError(f"{server} did not answer within {self._timeout:g} s.")
            case StatusCode.UNAVAILABLE:
                return TfleetError(
                    f"{server} is unavailable. Check that it is running and that this is its gRPC port, "
                    f"usually 8500. ({details})"
                )
        return TfleetError(f"{server} failed with {code.name}: {details}")
