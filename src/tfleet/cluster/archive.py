"""Files as one stream, to and from a pod."""

import gzip
import io
import os
import shutil
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from tfleet.errors import InputError, TfleetError

Contents = Mapping[str, Path | bytes]
"""Files by their relative names."""

_CHUNK = 1 << 20


def contents(path: Path, name: str | None = None) -> dict[str, Path]:
    """A file, or the files in a folder less the hidden ones, named from the last part of the path on."""
    name = name or path.name
    if path.is_file():
        return {name: path}
    if not path.is_dir():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    found: dict[str, Path] = {}
    for folder, folders, names in os.walk(path, followlinks=True):
        real = Path(folder).resolve()
        # A link back up the tree would never end.
        folders[:] = [
            f for f in folders if f[0] != "." and not real.is_relative_to(Path(folder, f).resolve())
        ]
        visible = (Path(folder, each) for each in names if each[0] != ".")
        found |= {f"{name}/{file.relative_to(path).as_posix()}": file for file in visible if file.is_file()}
    if not found:
        raise InputError(f"The folder {path} has no files. Check the path.")
    return dict(sorted(found.items()))


def pack(files: Contents, stream: Any) -> None:
    with (
        gzip.GzipFile(fileobj=stream, mode="wb", compresslevel=1, filename="") as compressed,
        tarfile.open(fileobj=compressed, mode="w|", bufsize=_CHUNK, copybufsize=_CHUNK) as archive,  # type: ignore[call-overload]
    ):
        for name, source in files.items():
            with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
                member = tarfile.TarInfo(name)
                member.size = file.seek(0, os.SEEK_END)
                file.seek(0)
                archive.addfile(member, file)


def unpack(stream: IO[bytes], folder: Path) -> None:
    """Writes the files under `folder`. Refuses a stream that was cut short, or names anything outside it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (
            gzip.GzipFile(fileobj=stream) as compressed,
            tarfile.open(fileobj=compressed, mode="r|") as archive,
        ):
            for member in archive:
                target = (folder / member.name).resolve()
                source = archive.extractfile(member) if member.isfile() else None
                if source is None or not target.is_relative_to(folder.resolve()):
                    raise TfleetError(f"Refused to unpack {member.name!r}: expected a file under {folder}.")
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file, _CHUNK)
            compressed.read()  # the checksum comes last
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise TfleetError(f"The files did not arrive whole ({error}). Try again.") from None
