"""The shapes of a net's layers at a given input size, and the work and memory that follow from them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from ._errors import Error, as_opencv_errors
from ._layers import Layer, Result

Shape = tuple[int, ...]


class Sized(NamedTuple):
    layer: Layer
    bottoms: list[Shape]
    tops: list[Shape]

    def operations(self) -> int:
        """As OpenCV 4 counted for layers with a kernel of weights. Any other has one for each value that it reads."""
        weights = [parameter.shape for parameter in self.layer._parameters]
        written = sum(map(prod, self.tops))
        read = sum(map(prod, self.bottoms))
        if self.layer.type == "Convolution":
            return written * (2 * prod(weights[0][1:]) + 1)
        if self.layer.type == "Deconvolution":
            return read * 2 * prod(weights[0][1:])
        if self.layer.type == "InnerProduct":
            return 3 * written * weights[0][-1]
        return read if self.layer.type else 0

    def weight_bytes(self) -> int:
        return 4 * sum(prod(parameter.shape) for parameter in self.layer._parameters)

    def blob_bytes(self) -> int:
        return 4 * sum(map(prod, self.tops))


def measure(net: _native.Net, layers: Sequence[Layer], input_shapes: Any) -> list[Sized]:
    """`input_shapes` is one shape, or one for each input."""
    given = [input_shapes] if np.ndim(input_shapes[0]) == 0 else input_shapes
    inputs = [(top.blob, list(shape)) for top, shape in zip(layers[0]._results, given, strict=False)]
    with as_opencv_errors():
        shapes = {blob["name"]: blob["shape"] for blob in json.loads(net.blobs_at(inputs))}

    def shape_of(result: Result) -> Shape:
        shape = shapes[result.blob]
        if shape is None or not all(isinstance(size, int) for size in shape):
            raise Error(f"the shape of {result.blob!r} is not known for these inputs")
        return tuple(shape)

    sized = []
    for layer in layers:
        tops = [shape_of(result) for result in layer._results]
        sized.append(Sized(layer, [shape_of(result) for result in layer._reads] or tops, tops))
    return sized
