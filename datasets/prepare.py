"""Fills datasets/cache with the named files, or with all of them.

Sources are downloaded, unless TFLEET_DATA names a folder that has them. A file that the cache already has is
kept. One made from a substitute for the real source has a note beside it, NAME.stand-in, that says so.
"""

import argparse
import hashlib
import os
import shutil
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

import yaml
from recipes import RECIPES

HERE = Path(__file__).parent
CACHE = HERE / "cache"
SOURCES = yaml.safe_load((HERE / "sources.yaml").read_bytes())
EVERYTHING = [*RECIPES, *(name for name in SOURCES if not any(name in ways for ways in RECIPES.values()))]


class Missing(Exception):
    """Says which file, and where to get it."""


def provide(name: str) -> Path:
    path = CACHE / name
    if not path.exists():
        (_make if name in RECIPES else _fetch)(name)
    return path


def _make(name: str) -> None:
    reasons = []
    for source, recipe in RECIPES[name].items():
        try:
            inputs = [provide(source)] if source else []
        except Missing as missing:
            reasons.append(missing)
            continue
        with _whole(name) as draft:
            recipe(draft, *inputs)
            _note(name).unlink(missing_ok=True)
            if source and (stand_in := _stand_in(source)):
                _note(name).write_text(stand_in)
                print(f"{name} is a stand-in: {stand_in}. {' '.join(map(str, reasons[:1]))}", file=sys.stderr)
        return
    raise reasons[0]


def _fetch(name: str) -> None:
    source, folder = SOURCES[name], os.environ.get("TFLEET_DATA")
    advice = f"Get it from {source.get('url') or source.get('page')} and put it in $TFLEET_DATA."
    if not folder and "url" not in source:
        raise Missing(f"{name} cannot be downloaded from here. {advice}")
    origin = Path(folder, name).absolute().as_uri() if folder else source["url"]
    with _whole(name) as draft:
        try:
            with urllib.request.urlopen(origin, timeout=60) as reply, draft.open("wb") as file:
                shutil.copyfileobj(reply, file)
        except (OSError, HTTPException) as error:
            raise Missing(f"{name} is missing ({getattr(error, 'reason', error)}). {advice}") from None
        with draft.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != source["sha256"]:
            raise Missing(f"{origin} has the SHA-256 {digest}, not {source['sha256']}. {advice}")


def _note(name: str) -> Path:
    return CACHE / f"{name}.stand-in"


def _stand_in(source: str) -> str | None:
    return _note(source).read_text() if _note(source).exists() else SOURCES.get(source, {}).get("stands_in")


@contextmanager
def _whole(name: str) -> Iterator[Path]:
    """A path to write, which takes its place in the cache only once it is complete."""
    path = CACHE / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=CACHE) as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EVERYTHING))
    names = parser.parse_args().names or EVERYTHING
    if unknown := [name for name in names if name not in RECIPES and name not in SOURCES]:
        parser.error(f"there is no data set {unknown[0]!r}. Expected one of: {', '.join(EVERYTHING)}")
    status = 0
    for name in names:
        try:
            print(provide(name))
        except Missing as missing:
            print(missing, file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
