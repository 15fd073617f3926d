"""The versions that are loaded, kept in step with TensorFlow Serving's config file."""

import asyncio
import gc
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from grpc import StatusCode
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2
from tensorflow_serving.config import model_server_config_pb2

from tfleet import wire
from tfleet.errors import InputError, TfleetError
from tfleet.runtime.servable import Servable
from tfleet.serve import exports
from tfleet.serve.batching import Arrays, Batcher
from tfleet.serve.load import Share
from tfleet.serve.request_errors import MAX_ROWS, RequestError, TooLarge
from tfleet.serve.status import Stamp, stamp
from tfleet.store import Store
from tfleet.store.layout import REPAIR

log = logging.getLogger(__name__)

_CODES = {code.value[0]: code for code in StatusCode}
_State = get_model_status_pb2.ModelVersionStatus


def read_config(file: Path) -> dict[str, list[int]]:
    """The versions of each model that a config names. Its base paths are ignored, so a store can move."""
    try:
        config = text_format.Parse(file.read_bytes(), model_server_config_pb2.ModelServerConfig())
    except (OSError, UnicodeError, text_format.ParseError) as error:
        raise InputError(f"Cannot read the model config {file}: {error}. {REPAIR}") from None
    wanted = {
        model.name: list(model.model_version_policy.specific.versions)
        for model in config.model_config_list.config
    }
    if not config.HasField("model_config_list") or not all(wanted.values()):
        raise InputError(
            f"{file} is not a config that tfleet wrote. Expected a model_config_list that names a specific "
            "version of each model. " + REPAIR
        )
    return wanted


class Signature:
    """One signature of a loaded version: what it takes and gives, and the queue in front of it."""

    def __init__(self, servable: Servable, name: str) -> None:
        inputs = servable.signatures[name].inputs
        self.types: dict[str, int] = {key: info.dtype for key, info in inputs.items()}
        self.outputs: set[str] = set(servable.signatures[name].outputs)
        shapes = {key: tuple(dim.size for dim in info.tensor_shape.dim[1:]) for key, info in inputs.items()}
        # Only tfleet's own exports promise that rows do not affect each other.
        independent = wire.DESCRIBE_SIGNATURE in servable.signatures
        self.batcher = Batcher(partial(_run, servable, name), shapes if independent else None)
        self._values_in_a_row = sum(  # at least: a size that is not known counts as one
            math.prod(max(dim.size, 1) for dim in info.tensor_shape.dim[1:])
            for info in servable.signatures[name].outputs.values()
        )

    async def answer(self, feeds: Arrays, size: int, share: Share, most_values: int) -> Arrays:
        """Refuses too many rows, or too large a reply, before the work if the shapes tell."""
        rows = max((len(values) for values in feeds.values() if values.ndim), default=1)
        if rows > MAX_ROWS:
            raise TooLarge(f"The request has {rows:,} rows, and the limit is {MAX_ROWS:,}")

        def limit(values: float) -> None:
            if values > most_values:
                raise TooLarge(f"The reply would have {values:,.0f} values, and the limit is {most_values:,}")

        limit(expected := rows * self._values_in_a_row)
        await share.reserve(4 * expected)
        return await self.batcher.answer(feeds, size, lambda part, times: limit(count_values(part) * times))


def count_values(arrays: Arrays) -> int:
    return sum(values.size for values in arrays.values())


def _run(servable: Servable, signature: str, feeds: dict[str, np.ndarray]) -> Arrays:
    try:
        return servable.run(signature, feeds)
    except tf.errors.OpError as error:
        raise RequestError(error.message, _CODES[error.error_code]) from None


class Version:
    def __init__(self, number: int, servable: Servable, written: Stamp) -> None:
        self.number = number
        self.written = written
        self.servable = servable
        self.requests = 0  # that have found it, and are not yet answered
        self.signatures = {
            name: Signature(servable, name) for name in servable.signatures if not name.startswith("__")
        }

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps it loaded."""
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1


def _open(folder: Path) -> Servable:
    if reason := exports.damage(folder) or exports.lack_of_memory(folder):
        raise TfleetError(reason)
    return Servable(folder)


class Models:
    """Used from the event loop alone, so that a request finds a version and takes it in use in one step."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.loaded: dict[str, dict[int, Version]] = {}
        self._states: dict[str, dict[int, Any]] = {}

    def find(self, name: str, version: int | None, label: str | None = None) -> Version:
        if label is not None:
            raise RequestError(f"Unrecognized servable version label: {label}")
        try:
            versions = self.loaded[name]
            return versions[max(versions) if version is None else version]
        except KeyError:
            wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
            raise RequestError(f"Servable not found for request: {wanted}", StatusCode.NOT_FOUND) from None

    def status(self, name: str, version: int | None) -> Any:
        states = self._states.get(name)
        if not states and version is None:
            raise RequestError(f"Could not find any versions of model {name}", StatusCode.NOT_FOUND)
        if not states or (version is not None and version not in states):
            raise RequestError(f"Could not find version {version} of model {name}", StatusCode.NOT_FOUND)
        return get_model_status_pb2.GetModelStatusResponse(
            model_version_status=[states[n] for n in sorted(states, reverse=True) if version in (None, n)]
        )

    def metadata(self, name: str, version: int | None, label: str | None) -> Any:
        found = self.find(name, version, label)
        reply = get_model_metadata_pb2.GetModelMetadataResponse(
            model_spec={"name": name, "version": {"value": found.number}}
        )
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=found.servable.signatures)
        reply.metadata["signature_def"].Pack(signatures)
        return reply

    async def follow(self, wanted: dict[str, list[int]]) -> dict[str, str]:
        """Loads what is wanted, then unloads the rest. Returns the errors by `NAME/VERSION`."""
        errors = {}
        for name in [*wanted, *(self.loaded.keys() - wanted.keys())]:
            old = self.loaded.get(name, {})
            new = {}
            for number in wanted.get(name, []):
                try:
                    new[number] = await self._load(name, number, old.get(number))
                except Exception as error:  # whatever is wrong with these files, the others go on serving
                    reason = errors[f"{name}/{number}"] = str(error).strip().partition("\n")[0]
                    self._set_state(name, number, _State.END, reason)
                    log.error("could not load %s version %d: %s", name, number, reason)
            if new or name not in wanted:
                await self._replace(name, new)
        return errors

    async def _load(self, name: str, number: int, loaded: Version | None) -> Version:
        folder = self._store.version(name, number)
        # A store that was deleted and trained again has other weights under the same number.
        written = stamp(folder / "saved_model.pb")
        if loaded and written in (loaded.written, None):
            return loaded
        self._set_state(name, number, _State.LOADING)
        return Version(number, await asyncio.to_thread(_open, folder), written)

    async def _replace(self, name: str, new: dict[int, Version]) -> None:
        old = self.loaded.pop(name, {})
        if new:
            self.loaded[name] = new
        unchanged = {number for number in new if new[number] is old.get(number)}
        for number in old.keys() - unchanged:
            self._set_state(name, number, _State.END)
        for number in new.keys() - unchanged:
            self._set_state(name, number, _State.AVAILABLE)
            log.info("loaded %s version %d", name, number)
        for number in old.keys() - unchanged:
            while old[number].requests:
                await asyncio.sleep(0.01)
            old.pop(number).servable.close()
            gc.collect()  # a graph is full of cycles

    def _set_state(self, name: str, number: int, state: int, error: str = "") -> None:
        status = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
        self._states.setdefault(name, {})[number] = _State(version=number, state=state, status=status)
