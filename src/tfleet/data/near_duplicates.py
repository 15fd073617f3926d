"""Finds images that are one photo saved several times, at another quality or size."""

import numpy as np

from tfleet.data.row_store import blocks

_SIDE = 16  # of the grey thumbnails that are compared
_MOST_DIFFERENCE = 6.0  # as a root mean square, in levels of 255
_BLOCK, _MOST_CANDIDATES = 512, 4096


def originals(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each image, the place of one that stands for all its near duplicates with the same label."""
    thumbnails = np.concatenate(
        [_thumbnails(pixels, part) for part in blocks(np.arange(len(pixels)), pixels[0].nbytes)]
    )
    # Saving again keeps the brightness, so in its order an image need only meet those just after it.
    rank = np.unique(labels, return_inverse=True)[1] * 1000 + thumbnails.mean(axis=1)
    order = np.argsort(rank, kind="stable")
    rank, most = rank[order], max(8, min(50, len(pixels) // 20))
    # In a larger image, each pixel of the thumbnail averages more of the compression's noise away.
    share_of_contrast = 0.12 if min(pixels.shape[1:3]) < 3 * _SIDE else 0.06
    pairs = []
    for start in range(0, len(order), _BLOCK):
        stop = min(start + _BLOCK, len(order))
        end = min(int(np.searchsorted(rank, rank[stop - 1] + 2)), start + _MOST_CANDIDATES)
        others = thumbnails[order[start:end]].astype(np.float32) - 128
        own, squares = others[: stop - start], np.square(others).sum(axis=1)
        contrast = own.std(axis=1)
        limit = np.clip(share_of_contrast * contrast, np.clip(contrast / 3, 0.5, 2.5), _MOST_DIFFERENCE) ** 2
        near = squares[: len(own), None] + squares - 2 * own @ others.T <= limit[:, None] * own.shape[1]
        near &= (near.sum(axis=1, keepdims=True) <= most) & (rank[start:end] - rank[start:stop, None] < 500)
        pairs.append(order[start + np.argwhere(np.triu(near, 1))])
    roots = _components(len(pixels), *np.concatenate(pairs).T)
    # A large group is one scene that was photographed many times, as on a production line.
    return np.where(np.bincount(roots)[roots] <= most, roots, np.arange(len(pixels)))


def _thumbnails(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    step = 2 if min(pixels.shape[1:3]) >= 8 * _SIDE else 1
    images = pixels[places[0] : places[-1] + 1, ::step, ::step].astype(np.float32)
    grey = images @ np.array([0.299, 0.587, 0.114] if images.shape[3] == 3 else [1], np.float32)
    down, across = (_pooling(size) for size in grey.shape[1:])
    return (down.T @ grey @ across).round().astype(np.uint8).reshape(len(places), -1)


def _pooling(size: int) -> np.ndarray:
    cells = np.arange(size)[:, None] * min(size, _SIDE) // size == np.arange(min(size, _SIDE))
    return (cells / cells.sum(axis=0)).astype(np.float32)


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    roots = np.arange(count)
    while (roots[first] != roots[second]).any():
        lowest = np.minimum(roots[first], roots[second])
        np.minimum.at(roots, first, lowest)
        np.minimum.at(roots, second, lowest)
        roots = roots[roots]
    return roots
