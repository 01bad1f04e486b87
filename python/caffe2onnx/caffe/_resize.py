"""Resizing as pycaffe does it with scikit-image 0.15 and SciPy, one axis at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import UnsupportedError
from .._options import Array

Floats = NDArray[np.float64]
# How many standard deviations the blur reaches.
_REACH = 4


class _Taps(NamedTuple):
    """Both are (outputs, taps): each output is the weighted sum of a few inputs."""

    positions: NDArray[np.int64]
    weights: Floats


def resize_image(im: NDArray[Any], new_dims: Sequence[int], interp_order: int = 1) -> Array:
    """Resizes a height x width x channels picture. The order is 0 for nearest, 1 for bilinear and 3 for bicubic.

    A grey or colour picture is blurred before it shrinks, and mirrored at its edges. One with any other number of
    channels keeps its corners instead.
    """
    is_picture = im.shape[-1] in (1, 3)
    if interp_order not in ((0, 1, 3) if is_picture else (0, 1)):
        raise UnsupportedError(f"interp_order={interp_order} is not supported for an array of shape {im.shape}")
    sizes = [int(size) for size in new_dims[:2]]
    values = np.asarray(im, np.float64)
    if not is_picture:
        for axis, size in enumerate(sizes):
            values = _apply(_interpolation(np.linspace(0, im.shape[axis] - 1, size), interp_order), values, axis)
        return values.astype(np.float32)

    for axis, size in enumerate(sizes):
        if size < im.shape[axis]:
            values = _apply(_blur(im.shape[axis], sigma=(im.shape[axis] / size - 1) / 2), values, axis)
    # A cubic overshoots.
    least, most = values.min(), values.max()
    for axis, size in enumerate(sizes):
        centres = (np.arange(size) + 0.5) * im.shape[axis] / size - 0.5
        values = _apply(_interpolation(centres, interp_order), values, axis)
    return np.clip(values, least, most).astype(np.float32)


def _blur(size: int, sigma: float) -> _Taps:
    radius = int(_REACH * sigma + 0.5)
    offsets = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 * (offsets / sigma) ** 2)
    return _Taps(np.arange(size)[:, np.newaxis] + offsets, np.tile(bell / bell.sum(), (size, 1)))


def _interpolation(centres: NDArray[Any], order: int) -> _Taps:
    if order == 0:
        return _Taps(np.floor(centres + 0.5).astype(np.int64)[:, np.newaxis], np.ones((len(centres), 1)))
    offsets = np.arange(0, 2) if order == 1 else np.arange(-1, 3)
    positions = np.floor(centres).astype(np.int64)[:, np.newaxis] + offsets
    distance = np.abs(positions - centres[:, np.newaxis])
    if order == 1:
        return _Taps(positions, 1 - distance)
    # The Catmull-Rom spline.
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return _Taps(positions, np.where(distance <= 1, near, far))


def _apply(taps: _Taps, values: Floats, axis: int) -> Floats:
    rows = np.ascontiguousarray(np.moveaxis(values, axis, 0))
    # Positions past an edge are mirrored about the last pixel.
    period = max(2 * len(rows) - 2, 1)
    positions = taps.positions % period
    positions = np.minimum(positions, period - positions)
    total = np.zeros((len(positions), *rows.shape[1:]))
    for tap in range(positions.shape[1]):
        total += rows[positions[:, tap]] * taps.weights[:, tap].reshape(-1, *[1] * (rows.ndim - 1))
    return np.moveaxis(total, 0, axis)
