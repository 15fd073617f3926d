"""A model from the store, run in this process."""

from importlib.util import find_spec

from tfleet import wire
from tfleet.client.model import Answer, Arrays, Description, ExportInfo, reason
from tfleet.errors import InputError, TfleetError
from tfleet.store import Store, rollout, versions


def choose_version(store: Store, name: str, version: int | None) -> int:
    """The version asked for, or else the live one, if its files are sound."""
    known = versions.numbers(store, name)
    if version is None and (version := rollout.live(store, name)) is None:
        raise InputError(f"No version of {name} is live. Promote one, or name one: --version {known[-1]}.")
    versions.verify(store, name, version)
    return version


class StoredModel:
    def __init__(self, store: Store, name: str, version: int) -> None:
        if find_spec("tensorflow") is None:
            raise TfleetError(
                "Running a stored model needs TensorFlow. Install tfleet[train], or use a server."
            )
        from tfleet.runtime.servable import Servable

        self._version = version
        self._servable = Servable(store.version(name, version))
        self._schema = ExportInfo.from_outputs(self._servable.run(wire.DESCRIBE_SIGNATURE, {}))

    def version(self) -> int:
        return self._version

    def close(self) -> None:
        self._servable.close()

    def describe(self) -> Description:
        return Description(self._servable.signatures, self._schema)

    def run(self, signature: str, feeds: Arrays) -> Answer:
        from tensorflow import errors

        try:
            return Answer(self._servable.run(signature, feeds), self._schema.classes)
        except errors.InvalidArgumentError as error:
            raise InputError(f"The model refused the input: {reason(error.message)}") from None
