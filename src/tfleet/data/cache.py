"""Prepares a job's data, once for each content and `data` section."""

import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tfleet.data import continuity, sources
from tfleet.data.build import build
from tfleet.data.continuity import Adjustments
from tfleet.data.dataset import Dataset, is_whole
from tfleet.errors import InputError, TfleetError
from tfleet.features.schema import Schema
from tfleet.job.data import DataSpec
from tfleet.store import files

_ABANDONED_SECONDS = 24 * 3600


def prepare(
    spec: DataSpec,
    cache: Path,
    live: Schema | None = None,
    start: Schema | None = None,
    unfinished: Collection[str] = (),
    *,
    any_input: bool = True,
) -> Dataset:
    """The prepared data under `cache`, which is written whole or not at all.

    Args:
        live: The live version's schema. The data keeps its inputs, so that its clients go on working.
        start: The schema of the version whose weights training starts from. Its scales and codes are kept.
        unfinished: The fingerprints of interrupted runs' data. One that an earlier release prepared from
            these very files is used as it is, so that the run can resume.
        any_input: Whether the model takes every kind of input, without being written for it.
    """
    try:
        found = sources.find(spec)
        stamp, _ = found.stamp(), found.digests
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    for fingerprint in unfinished:
        if _is_of_format_1(cache / fingerprint, spec, found, live):
            return Dataset(cache / fingerprint)
    with _writing(cache), ExitStack() as drafts:

        def prepared(adjustments: Adjustments) -> Dataset:
            if is_whole(folder := cache / found.fingerprint(spec, adjustments.as_json())):
                return Dataset(folder)
            (draft := drafts.enter_context(files.scratch(cache))).mkdir()
            with files.scratch(cache) as spill:
                spill.mkdir()
                build(spec, found, adjustments, draft, spill)
            return Dataset(draft)

        data = prepared(adjustments := Adjustments())
        earlier = start or live
        same = continuity.same_inputs(spec, data, earlier) if earlier else Adjustments()
        if not any_input:
            same.held.update(continuity.for_any_model(spec, data.schema, earlier))
        if same != adjustments:
            with suppress(InputError):  # the data has really changed, which the gate will say
                data, adjustments = prepared(same), same
        if (same := continuity.same_meanings(adjustments, data.schema, live, start)) is not adjustments:
            data, adjustments = prepared(same), same
        folder = cache / found.fingerprint(spec, adjustments.as_json())
        if data.path != folder:
            if found.stamp() != stamp:
                raise InputError("The data changed while it was being read. Run again once it is written.")
            _commit(data.path, folder)
    return Dataset(folder)


def _is_of_format_1(folder: Path, spec: DataSpec, found: sources.Sources, live: Schema | None) -> bool:
    """Format 1 named a folder for the columns that it left out, and took back in, for the live version."""
    if not is_whole(folder):
        return False
    held = [name for name, why in Dataset(folder).schema.left_out.items() if why.startswith("the live")]
    kept = {}
    if live and is_whole(plain := folder.with_name(found.fingerprint(spec, [], 1))):
        kept = {c.name: c.kind for c in live.columns if c.name in Dataset(plain).schema.left_out}
    return any(
        folder.name
        == found.fingerprint(Adjustments(dict.fromkeys(held, ""), kinds).applied_to(spec), held, 1)
        for kinds in ({}, kept)
    )


def _commit(draft: Path, folder: Path) -> None:
    if folder.exists() and not is_whole(folder):
        files.remove(folder)
    try:
        files.commit(draft, folder)
    except OSError:
        if not folder.is_dir():  # if it is, another run prepared the same data first
            raise


@contextmanager
def _writing(cache: Path) -> Iterator[None]:
    """Makes the cache's folder, and takes it away again if nothing could be put there."""
    made = [path for path in (cache, *cache.parents) if not path.exists()]
    try:
        cache.mkdir(parents=True, exist_ok=True)
        _sweep(cache)
        yield
    except OSError as error:
        raise TfleetError(f"Cannot write the prepared data to {cache}: {error.strerror or error}.") from None
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()


def _sweep(cache: Path) -> None:
    """Removes what killed runs left."""
    for path in cache.glob(files.SCRATCH_PREFIX + "*"):
        with suppress(FileNotFoundError):
            if time.time() - max(p.stat().st_mtime for p in (path, *path.rglob("*"))) > _ABANDONED_SECONDS:
                files.remove(path)
