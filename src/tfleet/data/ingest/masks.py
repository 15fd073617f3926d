"""Segmentation masks: an image for each photo, whose value or colour at each pixel is a class."""

import re
from pathlib import Path

import numpy as np
import PIL.Image

from tfleet.cells.image_formats import MAX_PIXELS, TOO_LARGE
from tfleet.cells.text import listing
from tfleet.data.sources import IMAGE_FOLDERS, MASK_FOLDERS, File
from tfleet.errors import InputError

MAX_CLASSES = 256
_COLOUR = 1 << 24  # added to a colour that is not grey, to keep it from the grey levels


def pairs(files: list[File]) -> dict[File, Path]:
    """Each image with the mask of the same name, if the folders are named like images/ and masks/."""
    images, masks = (
        [file for file in files if file.label.lower() in names] for names in (IMAGE_FOLDERS, MASK_FOLDERS)
    )
    if not images or not masks:
        return {}

    def name(file: File) -> tuple[str, ...]:
        folders = file.path.parent.parts
        inner = folders[len(folders) - folders[::-1].index(file.label) :]
        return (
            file.split,
            *inner,
            re.sub(r"[-_.](mask|seg|segmentation|label|gt)$", "", file.path.stem.lower()),
        )

    by_name = {name(file): file.path for file in masks}
    if lacking := [file.path.name for file in images if name(file) not in by_name]:
        raise InputError(
            f"There is no mask for {listing(lacking, 5)}. Expected one of the same name for each image."
        )
    if len(by_name) < len(masks):
        raise InputError(
            f"An image has several masks in {masks[0].label}. Expected one, with a value for each class."
        )
    return {file: by_name[name(file)] for file in images}


def classes(paths: list[Path], given: list[str] | dict[str, list[str]]) -> tuple[dict[int, int], list[str]]:
    """The class of each pixel value, and the classes' names: the `given` ones, or else the values."""
    values: set[int] = set()
    for path in paths:
        values.update(np.unique(_values(path)).tolist())
        if len(values) > MAX_CLASSES:
            raise InputError(
                f"The masks have over {MAX_CLASSES} colours by {path}. Expected one for each class."
            )
    found = {value: f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value) for value in sorted(values)}
    names = (next(iter(given.values()), []) if isinstance(given, dict) else given) or list(found.values())
    if set(found.values()) <= set(names):
        return {value: names.index(name) for value, name in found.items()}, names
    if len(names) != len(found):
        raise InputError(
            f"data.classes has {len(names)} names, "
            f"but the masks have the values {listing(list(found.values()))}."
        )
    return {value: code for code, value in enumerate(found)}, names


def read(paths: list[Path], codes: dict[int, int], size: tuple[int, ...]) -> np.ndarray:
    """Each mask's classes at the images' size. The nearest pixel is taken, since classes cannot be mixed."""
    values, classes = np.array(list(codes)), np.array(list(codes.values()), np.int32)
    masks = []
    for mask in map(_values, paths):
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for old, new in zip(mask.shape, size, strict=True)
        )
        masks.append(classes[np.searchsorted(values, mask[rows][:, columns])])
    return np.stack(masks)


def _values(path: Path) -> np.ndarray:
    try:
        with PIL.Image.open(path) as image:
            if image.format == "JPEG":
                raise InputError(
                    f"The mask {path} is a JPEG, which blurs its classes into others. Save masks as PNG."
                )
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"Cannot decode {path}. {TOO_LARGE}.")
            if len(image.getbands()) == 1:  # grey levels, or places in a palette
                return np.asarray(image).astype(np.int32)
            red, green, blue = np.moveaxis(np.asarray(image.convert("RGB")).astype(np.int32), 2, 0)
    except (OSError, PIL.Image.DecompressionBombError):
        raise InputError(f"Cannot decode {path}. The image is damaged or cut short. Replace it.") from None
    return np.where((red == green) & (green == blue), red, _COLOUR + (red << 16) + (green << 8) + blue)
