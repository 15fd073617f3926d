"""TensorFlow Serving's REST routes, as a bare ASGI application: a framework would halve its speed."""

import json
import re
import time
import zlib
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from google.protobuf import json_format
from grpc import StatusCode

from tfleet import wire
from tfleet.serve import json_tensors
from tfleet.serve.load import Load, Share
from tfleet.serve.models import Models, count_values
from tfleet.serve.request_errors import MAX_JSON_VALUES, MAX_REQUEST_BYTES, RequestError, TooLarge
from tfleet.serve.traffic import RequestMetrics

METRICS_PATH = "/monitoring/prometheus/metrics"
_SENT_AT_ONCE = 64 << 10
_GZIP_RATIO = 100  # a body inflates to at most ten times this

Receive = Callable[[], Awaitable[dict[str, Any]]]

_MODEL = r"(?i:/v1/models)(?:/([^/:]+))?(?:/versions/([0-9]{1,18})|/labels/([^/:]+))?"
_ROUTES = {"GET": re.compile(_MODEL + "(/metadata)?"), "POST": re.compile(_MODEL + "(:predict)")}
_HTTP_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
}


def _too_large() -> TooLarge:
    return TooLarge(f"The request is larger than {MAX_REQUEST_BYTES >> 20} MB")


class _Route(NamedTuple):
    name: str
    version: int | None
    label: str | None
    action: str | None


@lru_cache(256)
def _route(method: str, path: bytes, query: bytes) -> _Route:
    # The real server takes a query string for part of the path.
    target = (path + b"?" + query if query else path).decode("latin-1")
    if not target.lower().startswith("/v1/"):
        raise RequestError(f"Not found: {target}. Models are under /v1/models/NAME.", StatusCode.NOT_FOUND)
    if not (match := method in _ROUTES and _ROUTES[method].fullmatch(target)):
        raise RequestError(f"Malformed request: {method} {target}")
    name, version, label, action = match.groups()
    if not name:
        raise RequestError("Missing model name in request.")
    return _Route(unquote(name), int(version) if version else None, label, action)


def _inflate(body: bytes) -> bytes:
    try:
        body = zlib.decompressobj(wbits=31).decompress(body, MAX_REQUEST_BYTES + 1)
    except zlib.error as error:
        raise RequestError(f"The body is not gzip: {error}") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise _too_large()
    return body


def _as_json(message: Any) -> bytes:
    content = json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    for packed in content.get("metadata", {}).values():
        del packed["@type"]
    return json.dumps(content, indent=1).encode()


class RestApi:
    def __init__(self, models: Models, load: Load, metrics: RequestMetrics) -> None:
        self._models, self._load, self._metrics = models, load, metrics
        self.draining = False

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Callable[..., Any]) -> None:
        with Share(self._load) as share:
            if scope["path"] == METRICS_PATH:
                status, kind, body = 200, b"text/plain; version=0.0.4; charset=utf-8", self._metrics.page()
            else:
                kind = b"application/json"
                status, body = await self._answer(scope, receive, share)
            headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
            if self.draining:
                headers.append((b"connection", b"close"))
            await send({"type": "http.response.start", "status": status, "headers": headers})
            if (
                len(body) > _SENT_AT_ONCE
            ):  # it counts until the client has read it, which the last send awaits
                share.hold(len(body), already_made=True)
                share.end_turn()
                await send({"type": "http.response.body", "body": body, "more_body": True})
                body = b""
            await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: dict[str, Any], receive: Receive, share: Share) -> tuple[int, bytes]:
        start, route = time.perf_counter(), None
        try:
            route = _route(scope["method"], scope["raw_path"], scope["query_string"])
            if route.action == ":predict":
                body = await _body(dict(scope["headers"]), receive, share)
                api, body = "predict", await self._predict(route, body, share)
            elif route.action:
                api, body = "", _as_json(self._models.metadata(route.name, route.version, route.label))
            else:
                api, body = "", _as_json(self._models.status(route.name, route.version))
        except RequestError as error:
            if route:
                self._metrics.failed(route.name, error.code)
            status = 413 if isinstance(error, TooLarge) else _HTTP_STATUS.get(error.code, 500)
            return status, json.dumps({"error": str(error)}).encode()
        self._metrics.succeeded(route.name, api, "REST", start)
        return 200, body

    async def _predict(self, route: _Route, body: bytes, share: Share) -> bytes:
        request = await share.convert(len(body), json_tensors.parse, body)
        version = self._models.find(route.name, route.version, route.label)
        key = request.get("signature_name") or wire.DEFAULT_SIGNATURE
        if not (signature := version.signatures.get(key)):
            raise RequestError(f'Serving signature name: "{key}" not found in signature def')
        with version.in_use():
            feeds = await share.convert(len(body), json_tensors.to_feeds, request, signature.types)
            encode = partial(json_tensors.to_reply, by_row="instances" in request)
            request.clear()  # parsed, it is many times the size of the body, and the wait may be long
            outputs = await signature.answer(feeds, len(body), share, MAX_JSON_VALUES)
        return await share.convert(12 * count_values(outputs), encode, outputs)


async def _body(headers: dict[bytes, bytes], receive: Receive, share: Share) -> bytes:
    if int(headers.get(b"content-length", 0)) > MAX_REQUEST_BYTES:
        raise _too_large()
    parts, size, more = [], 0, True
    while more:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise RequestError("The request did not arrive whole.", StatusCode.CANCELLED)
        parts.append(part := event["body"])
        more = event.get("more_body", False)
        if (size := size + len(part)) > MAX_REQUEST_BYTES:
            raise _too_large()
        share.hold(len(part))
    share.admit()
    body = b"".join(parts)
    if headers.get(b"content-encoding") == b"gzip":
        share.hold(len(body := await share.convert(_GZIP_RATIO * size, _inflate, body)))
    return body
