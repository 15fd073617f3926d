"""The arrays in an NPZ, NPY or HDF5 file, read a block of rows at a time."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from tfleet.data.readers.formats import MODEL_ADVICE
from tfleet.errors import InputError


class Stored(NamedTuple):
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int], Iterator[np.ndarray]]  # takes the number of rows in a block

    def __str__(self) -> str:
        return f"{self.path}, array {self.name!r}"


def arrays_in(path: Path) -> list[Stored]:
    with _explained(path):
        if path.suffix.lower() in (".h5", ".hdf5"):
            return _hdf5(path)
        if path.suffix.lower() == ".npy":
            return [_npy(path, None)]
        with zipfile.ZipFile(path) as archive:
            return [_npy(path, member) for member in archive.namelist() if member.endswith(".npy")]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:200]}. Check that the file is whole.") from None


def _npy(path: Path, member: str | None) -> Stored:
    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        if member is None:
            with path.open("rb") as file:
                yield file
        else:
            with zipfile.ZipFile(path) as archive, archive.open(member) as inner:
                yield inner

    def header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
        old = np.lib.format.read_magic(file) == (1, 0)
        return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)

    def read(rows: int) -> Iterator[np.ndarray]:
        if dtype.hasobject:
            raise InputError(
                f"{stored} holds pickled Python objects, which are not safe to load. "
                "Save it again after astype(float) or astype(str)."
            )
        with _explained(path), opened() as file:
            header(file)
            width = math.prod(shape[1:]) * dtype.itemsize
            if by_column:  # as DataFrame.to_numpy leaves it: no row is in one piece
                with _spilled(file) as copy:
                    whole = np.memmap(copy, dtype, "r", shape=shape, order="F")
                    yield from (np.array(whole[at : at + rows], order="C") for at in range(0, shape[0], rows))
                return
            for start in range(0, shape[0], rows):
                count = min(rows, shape[0] - start)
                yield np.frombuffer(file.read(count * width), dtype).reshape(count, *shape[1:])

    with opened() as file:
        shape, by_column, dtype = header(file)
    stored = Stored(path, member.removesuffix(".npy") if member else "x", shape, dtype, read)
    return stored


@contextmanager
def _spilled(file: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        yield copy


def _hdf5(path: Path) -> list[Stored]:
    import h5py

    def read(name: str, rows: int) -> Iterator[np.ndarray]:
        with _explained(path), h5py.File(path, "r", locking=False, rdcc_nbytes=64 << 20) as file:
            dataset = file[name]
            values = dataset.asstr("utf-8") if h5py.check_string_dtype(dataset.dtype) else dataset
            yield from (values[start : start + rows] for start in range(0, len(dataset), rows))

    def note(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            dtype = np.dtype("U64") if h5py.check_string_dtype(item.dtype) else item.dtype
            found.append(Stored(path, name, item.shape or (), dtype, partial(read, name)))

    found: list[Stored] = []
    with h5py.File(path, "r", locking=False) as file:
        if "model_config" in file.attrs or "layer_names" in file.attrs or path.name.endswith(".weights.h5"):
            raise InputError(f"{path} is a Keras model, not data. {MODEL_ADVICE}.")
        file.visititems(note)
    return found
