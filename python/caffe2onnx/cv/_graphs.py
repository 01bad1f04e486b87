"""Converts a net for the outputs and sizes that are asked for, and keeps what OpenCV has loaded."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from .. import _errors, _native, _reports
from .._options import Array
from ._errors import Error, as_opencv_errors
from ._layers import Result

# Each graph has its own copy of the weights. The one in use is kept whatever its size.
_MOST_GRAPHS = 16
_MOST_BYTES = 512 << 20
# How many sizes of input are remembered as checked.
_MOST_SIZES = 256

# By input. A string is an axis that may have any size.
Shapes = Mapping[str, tuple[int | str, ...]]
FixedShapes = Mapping[str, tuple[int, ...]]


class Graph(NamedTuple):
    """One conversion, loaded."""

    net: cv2.dnn.Net
    results: Sequence[Result]
    # The graph's names for them.
    tensors: list[str]
    shapes: Shapes
    size: int

    def takes(self, shapes: FixedShapes) -> bool:
        return all(_admits(shape, shapes[name]) for name, shape in self.shapes.items())

    def is_fixed(self) -> bool:
        return not any(isinstance(size, str) for shape in self.shapes.values() for size in shape)

    def run(self, inputs: Mapping[str, Array]) -> Sequence[Any]:
        for name in self.shapes:
            self.net.setInput(_as_mat(inputs[name]), _in_opencv(name))
        return self.net.forward([_in_opencv(name) for name in self.tensors])


class Graphs:
    """The first graph has fixed sizes, which run fastest. Once an axis has changed, the next one leaves it free."""

    def __init__(self, net: _native.Net) -> None:
        self._net = net
        self._shaped_blobs = lru_cache(_MOST_SIZES)(partial(_shaped_blobs, net))
        # The last one was used last.
        self._graphs: list[Graph] = []
        self._settings: dict[str, int] = {}
        self._notes: set[str] = set()
        # Of the last pass.
        self.ticks = 0

    def clear(self) -> None:
        self._graphs.clear()

    def configure(self, method: str, value: int) -> None:
        """Has a method of OpenCV's net called on each graph that is loaded from now on."""
        if self._settings.get(method) != value:
            self._settings[method] = value
            self.clear()

    def run(self, inputs: Mapping[str, Array], results: Sequence[Result]) -> Mapping[Result, Array]:
        shapes = {name: array.shape for name, array in inputs.items()}
        wanted = sorted(set(results))
        with as_opencv_errors():
            graph = self._choose(shapes, wanted)
        self._keep(graph)
        start = cv2.getTickCount()
        arrays = graph.run(inputs)
        self.ticks = cv2.getTickCount() - start
        return dict(zip(wanted, arrays, strict=True))

    def _choose(self, shapes: FixedShapes, results: Sequence[Result]) -> Graph:
        alike = [graph for graph in self._graphs if graph.results == results]
        fitting = [graph for graph in alike if graph.takes(shapes)]
        for graph in fitting:
            if graph.is_fixed():
                return graph
        # OpenCV does not always notice that an input is too small.
        if alike and self._shaped_blobs(tuple(shapes.items())).issuperset(result.blob for result in results):
            if fitting:
                return fitting[-1]
            # Not every axis can be free.
            with suppress(_errors.Error):
                graph = self._load(_covering(shapes, alike[-1].shapes), results)
                if graph.takes(shapes):
                    return graph
        return self._load(shapes, results)

    def _keep(self, graph: Graph) -> None:
        self._graphs = [other for other in self._graphs if other is not graph]
        self._graphs.append(graph)
        del self._graphs[:-_MOST_GRAPHS]
        while len(self._graphs) > 1 and sum(kept.size for kept in self._graphs) > _MOST_BYTES:
            del self._graphs[0]

    def _load(self, shapes: Shapes, results: Sequence[Result]) -> Graph:
        texts = [f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items()]
        model, report = self._net.convert_to_bytes(texts, [result.output for result in results])
        summary = json.loads(report)
        declared = {tensor.name: tensor.shape or () for tensor in _reports.tensors(summary["inputs"])}
        for name in declared:
            if name not in shapes:
                raise Error(f"the input {name!r} has not been given to setInput")
        _reports.warn([note for note in summary["notes"] if note not in self._notes], depth=5)
        self._notes.update(summary["notes"])

        net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
        for method, value in self._settings.items():
            getattr(net, method)(value)
        return Graph(net, results, [tensor["name"] for tensor in summary["outputs"]], declared, len(model))


def _shaped_blobs(net: _native.Net, shapes: Sequence[tuple[str, Sequence[int]]]) -> frozenset[str]:
    """The blobs that can be computed from inputs of these shapes."""
    return frozenset(blob["name"] for blob in json.loads(net.blobs_at(shapes)) if blob["shape"] is not None)


def _in_opencv(name: str) -> str:
    """OpenCV's reader changes the names of tensors in this way."""
    return name.replace("#", "_")


def _as_mat(array: Array) -> Any:
    """OpenCV would take the last of three axes for an image's channels."""
    return cv2.Mat(array, wrap_channels=False) if array.ndim == 3 else array  # type: ignore[no-untyped-call]


def _admits(declared: Sequence[int | str], shape: Sequence[int]) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(isinstance(own, str) or own == size for own, size in pairs)


def _covering(shapes: Shapes, earlier: Shapes) -> Shapes:
    """`shapes`, with a name for each axis that had another size before. Height and width go together."""
    covering = dict(shapes)
    for number, (name, shape) in enumerate(shapes.items()):
        before = earlier.get(name, ())
        if len(before) == len(shape):
            free = {axis for axis in range(len(shape)) if before[axis] != shape[axis]}
            if len(shape) == 4 and free & {2, 3}:
                free |= {2, 3}
            covering[name] = tuple(f"d{number}_{axis}" if axis in free else size for axis, size in enumerate(shape))
    return covering
