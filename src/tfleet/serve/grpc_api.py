"""Predict, GetModelMetadata and GetModelStatus over gRPC."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2,
    predict_pb2,
    prediction_service_pb2,
)

from tfleet import wire
from tfleet.serve.batching import Arrays
from tfleet.serve.load import Load, Share
from tfleet.serve.models import Models, Signature, count_values
from tfleet.serve.request_errors import MAX_GRPC_VALUES, MAX_REQUEST_BYTES, RequestError, TooLarge
from tfleet.serve.traffic import RequestMetrics

# Importing the services' descriptors is also what lets reflection find them.
PREDICTION_SERVICE = prediction_service_pb2.DESCRIPTOR.services_by_name["PredictionService"].full_name
MODEL_SERVICE = model_service_pb2.DESCRIPTOR.services_by_name["ModelService"].full_name


def _target(spec: Any) -> tuple[str, int | None, str | None]:
    if not spec.name:
        raise RequestError("ModelSpec has no name specified.")
    choice = spec.WhichOneof("version_choice")
    version = spec.version.value if choice == "version" else None
    return spec.name, version, spec.version_label if choice == "version_label" else None


def _feeds(tensors: Any, signature: Signature) -> Arrays:
    if signature.types.keys() != set(tensors):
        extra, missing = set(tensors) - signature.types.keys(), signature.types.keys() - set(tensors)
        raise RequestError(
            f"input does not match signature. Sent extra: {{{','.join(sorted(extra))}}}. "
            f"Missing but required: {{{','.join(sorted(missing))}}}."
        )
    feeds, size = {}, 0
    for name, dtype in signature.types.items():
        tensor = tensors[name]
        if tensor.dtype != dtype:
            raise RequestError(
                f"Expects {name} to be {wire.type_name(dtype)} but {wire.type_name(tensor.dtype)} is provided"
            )
        try:
            feeds[name] = wire.to_array(tensor)
        except ValueError as error:
            raise RequestError(f"tensor parsing error: {name}: {error}") from None
        if (size := size + feeds[name].nbytes) > 2 * MAX_REQUEST_BYTES:  # a few values can fill any shape
            raise TooLarge(f"The inputs' shapes take more than {2 * MAX_REQUEST_BYTES >> 20} MB")
    return feeds


def _fill(tensors: Any, outputs: Arrays) -> None:
    for name, values in outputs.items():
        wire.fill_tensor(tensors[name], values, typed=True)


def _check_filter(names: list[str], signature: Signature) -> None:
    if unknown := set(names) - signature.outputs:
        raise RequestError(f"output tensor alias not found in signature: {min(unknown)}")
    if len(set(names)) < len(names):
        raise RequestError(f"duplicate output tensor alias among: {','.join(names)}")


class GrpcApi:
    def __init__(self, models: Models, load: Load, metrics: RequestMetrics) -> None:
        self._models, self._load, self._metrics = models, load, metrics

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        prediction = {
            "Predict": _method(self._predict, predict_pb2.PredictRequest),
            "GetModelMetadata": _method(self._metadata, get_model_metadata_pb2.GetModelMetadataRequest),
        }
        model = {"GetModelStatus": _method(self._status, get_model_status_pb2.GetModelStatusRequest)}
        return [
            grpc.method_handlers_generic_handler(PREDICTION_SERVICE, prediction),
            grpc.method_handlers_generic_handler(MODEL_SERVICE, model),
        ]

    async def _predict(self, request: Any, size: int) -> Any:
        start, spec = time.perf_counter(), request.model_spec
        try:
            with Share(self._load) as share:
                share.hold(size)
                share.admit()
                reply = await self._answer(request, size, share)
        except RequestError as error:
            self._metrics.failed(spec.name, error.code)
            raise
        self._metrics.succeeded(spec.name, "Predict", "GRPC", start)
        return reply

    async def _answer(self, request: Any, size: int, share: Share) -> Any:
        spec = request.model_spec
        version = self._models.find(*_target(spec))
        key = spec.signature_name or wire.DEFAULT_SIGNATURE
        if not (signature := version.signatures.get(key)):
            raise RequestError(f'Serving signature key "{key}" not found.', StatusCode.FAILED_PRECONDITION)
        if wanted := request.output_filter:
            _check_filter(list(wanted), signature)
        with version.in_use():
            # gRPC's values are packed, and convert many times as fast as JSON of the same size.
            feeds = await share.convert(size // 4, _feeds, request.inputs, signature)
            share.hold(max(sum(values.nbytes for values in feeds.values()) - size, 0))
            outputs = await signature.answer(feeds, size, share, MAX_GRPC_VALUES)
        reply = predict_pb2.PredictResponse()
        answered = reply.model_spec
        answered.name, answered.signature_name, answered.version.value = spec.name, key, version.number
        outputs = {name: outputs[name] for name in wanted or outputs}
        await share.convert(count_values(outputs), _fill, reply.outputs, outputs)
        return reply

    async def _metadata(self, request: Any, _: int) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise RequestError('The only metadata_field is "signature_def", and it must be given.')
        return self._models.metadata(*_target(request.model_spec))

    async def _status(self, request: Any, _: int) -> Any:
        name, version, _label = _target(request.model_spec)
        return self._models.status(name, version)


def _method(answer: Callable[[Any, int], Awaitable[Any]], message: Any) -> grpc.RpcMethodHandler:
    async def handle(data: bytes, context: grpc.aio.ServicerContext) -> bytes:
        try:
            return (await answer(message.FromString(data), len(data))).SerializeToString()
        except DecodeError as error:
            context.set_code(StatusCode.INVALID_ARGUMENT)
            context.set_details(str(error))
        except RequestError as error:
            context.set_code(error.code)
            context.set_details(str(error))
        return b""

    return grpc.unary_unary_rpc_method_handler(handle)
