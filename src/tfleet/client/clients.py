"""`tfleet.Client` and its async form."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from tfleet import wire
from tfleet.client import inputs, outputs, table_inputs
from tfleet.client.model import Answer, Arrays, Description, Model, in_order, joined
from tfleet.client.remote import RemoteModel, Tls
from tfleet.client.unseen import MANY_ROWS, UnseenValues
from tfleet.errors import InputError

CALLS_AT_ONCE = 4


class Client:
    """Calls one model on TensorFlow Serving or `tfleet serve`. One client can be shared by threads.

        with tfleet.Client("insurance", "localhost:8500") as client:
            charges = client.predict(frame)["prediction"]

    Args:
        name: The model's name.
        server: A gRPC address. Calls go in turn to every replica that its name resolves to.
        store: A store's folder, to run the model in this process instead. This needs TensorFlow.
        version: The version to ask for. By default, whichever is live.
        timeout: Seconds allowed for each request, with its retries. A large input is several requests.
        retries: How often a request is repeated while the server is unreachable or overloaded.
        tls: True for the usual authorities, the path of an authority's certificate, or gRPC credentials.
        token: This client's credential for the cluster's front door. Needs `tls`.
    """

    def __init__(
        self,
        name: str,
        server: str = "localhost:8500",
        *,
        store: str | Path | None = None,
        version: int | None = None,
        timeout: float = 30,
        retries: int = 7,
        tls: Tls = False,
        token: str | None = None,
    ) -> None:
        self._model: Model
        if store is None:
            self._model = RemoteModel(
                name, server, version=version, timeout=timeout, retries=retries, tls=tls, token=token
            )
        else:
            from tfleet.client.stored import StoredModel, choose_version
            from tfleet.store import Store

            place = Store.at(store)
            self._model = StoredModel(place, name, choose_version(place, name, version))
        self._description: Description | None = None

    def predict(self, data: Any, *, signature: str | None = None, allow_unseen: bool = False) -> Any:
        """The model's outputs for each row, in order.

        Args:
            data: A DataFrame, a dict of columns or of one row's values, a list of such rows, an array or a
                dict of arrays, or images as paths or bytes.
            signature: The export's signature to call. By default, the one that suits the data.
            allow_unseen: Answer even if most values of a column were in no training row.

        Returns:
            For a DataFrame, a DataFrame with the same index. For anything else, a dict of arrays.

        Raises:
            InputError: The data does not fit the model.
            TfleetError: The server cannot be reached, or fails.

        Example:
            client.predict({"age": 40, "smoker": "no"})["prediction"]
        """
        known = self._description
        try:
            answer = self._answer(known or self._describe(), data, signature, allow_unseen)
        except InputError:
            # A new version may take other inputs than the one we last saw.
            if known is None or (current := self._describe()) == known:
                raise
            answer = self._answer(current, data, signature, allow_unseen)
        if table_inputs.is_frame(data):
            import pandas as pd

            return pd.DataFrame(outputs.columns(answer, len(data)), index=data.index)
        return outputs.decoded(answer.outputs)

    def inputs(self) -> dict[str, str]:
        """What the version that is served now takes: each column's kind, or each array's type and shape."""
        description = self._describe()
        arrays = description.inputs(wire.DEFAULT_SIGNATURE)
        return description.schema.columns or {name: str(spec) for name, spec in arrays.items()}

    def classes(self, output: str = "probabilities") -> list[str]:
        """The class of each column of an output, in the version that is served now."""
        return self._describe().schema.classes.get(output, [])

    def version(self) -> int:
        """The version that answers now."""
        return self._model.version()

    def close(self) -> None:
        self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _describe(self) -> Description:
        self._description = description = self._model.describe()
        return description

    def _answer(
        self, description: Description, data: Any, signature: str | None, allow_unseen: bool
    ) -> Answer:
        signature, chunks = inputs.chunks(description, data, signature)
        if description.schema.columns and signature == wire.DEFAULT_SIGNATURE and not allow_unseen:
            chunks = self._checked(description, chunks)
        run = partial(self._model.run, signature)
        first = list(islice(chunks, 2))
        if len(first) == 1:
            return run(first[0])
        return joined(list(in_order(run, chain(first, chunks), CALLS_AT_ONCE)))

    def _checked(self, description: Description, chunks: Iterator[Arrays]) -> Iterator[Arrays]:
        unseen = None
        for feeds in chunks:
            if len(next(iter(feeds.values()))) >= MANY_ROWS:  # a small call is spared the second request
                (unseen := unseen or UnseenValues(self._model, description)).add(feeds)
            yield feeds
        if unseen:
            unseen.check("pass allow_unseen=True")


class AsyncClient:
    """As `Client`, with the same arguments. Converting and waiting both happen off the event loop."""

    def __init__(self, name: str, server: str = "localhost:8500", **options: Any) -> None:
        self._client = Client(name, server, **options)
        self._threads = ThreadPoolExecutor(64)  # the loop's own pool would allow few calls at once

    async def predict(self, data: Any, *, signature: str | None = None, allow_unseen: bool = False) -> Any:
        return await self._call(
            partial(self._client.predict, data, signature=signature, allow_unseen=allow_unseen)
        )

    async def inputs(self) -> dict[str, str]:
        return await self._call(self._client.inputs)

    async def classes(self, output: str = "probabilities") -> list[str]:
        return await self._call(partial(self._client.classes, output))

    async def version(self) -> int:
        return await self._call(self._client.version)

    async def close(self) -> None:
        self._client.close()
        self._threads.shutdown(wait=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, work: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)
