"""Converts a net for the outputs and sizes that are asked for, and keeps what OpenCV has loaded."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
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
# How many sizes of input a graph remembers as checked.
_MOST_SIZES = 1024

# By input. A string is an axis that may have any size.
Shapes = Mapping[str, tuple[int | str, ...]]


class Conversion:
    """One that has read no weights yet, and so has cost little."""

    def __init__(self, net: _native.Net, shapes: Shapes, results: Sequence[Result]) -> None:
        texts = [f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items()]
        self.pending = net.convert_lazily(texts, [result.output for result in results])
        summary = json.loads(self.pending.summary)
        self.nodes: int = summary["nodes"]
        self.notes: list[str] = summary["notes"]
        self.outputs: list[str] = [tensor["name"] for tensor in summary["outputs"]]
        self.shapes: Shapes = {tensor.name: tensor.shape or () for tensor in _reports.tensors(summary["inputs"])}


class Graph(NamedTuple):
    """A conversion that OpenCV has loaded."""

    net: cv2.dnn.Net
    results: Sequence[Result]
    # The graph's names for them.
    outputs: list[str]
    shapes: Shapes
    size: int
    # The inputs' shapes that Caffe is known to accept.
    checked: set[frozenset[Any]]

    def run(self, inputs: Mapping[str, Array]) -> Sequence[Any]:
        for name in self.shapes:
            self.net.setInput(_as_mat(inputs[name]), _in_opencv(name))
        return self.net.forward([_in_opencv(name) for name in self.outputs])


class Graphs:
    """Loading a graph takes several times as long as a pass, and a free axis can slow every pass down.

    So the first graph leaves free the axes that cost no extra node. If another axis changes, the next graph frees it.
    """

    def __init__(self, net: _native.Net) -> None:
        self._net = net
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
        sizes = frozenset(shapes.items())
        wanted = sorted(set(results))
        alike = [graph for graph in self._graphs if graph.results == wanted]
        graph = next((graph for graph in alike if sizes in graph.checked), None)
        if graph is None:
            with as_opencv_errors():
                graph = self._for_new_sizes(shapes, wanted, alike)
            if len(graph.checked) >= _MOST_SIZES:
                graph.checked.clear()
            graph.checked.add(sizes)
        self._keep(graph)

        start = cv2.getTickCount()
        arrays = graph.run(inputs)
        self.ticks = cv2.getTickCount() - start
        return dict(zip(wanted, arrays, strict=True))

    def _for_new_sizes(self, shapes: Shapes, results: Sequence[Result], alike: Sequence[Graph]) -> Graph:
        # This refuses the sizes that Caffe would. OpenCV does not always notice an input that is too small.
        fixed = Conversion(self._net, shapes, results)
        for name in fixed.shapes:
            if name not in shapes:
                raise Error(f"the input {name!r} has not been given to setInput")
        _reports.warn([note for note in fixed.notes if note not in self._notes], depth=4)
        self._notes.update(fixed.notes)

        for graph in alike:
            if _admits(graph.shapes, shapes):
                return graph
        if alike:
            return self._load(self._freed(shapes, _changed_axes(shapes, alike[-1].shapes), results) or fixed, results)
        best = fixed
        for axes in ({0}, {0, 2, 3}):
            wider = self._freed(shapes, dict.fromkeys(shapes, axes), results)
            if wider is None or wider.nodes > fixed.nodes:
                break
            best = wider
        return self._load(best, results)

    def _freed(self, shapes: Shapes, axes: Mapping[str, set[int]], results: Sequence[Result]) -> Conversion | None:
        """The conversion in which these axes of each input are free, if they can be."""
        named = {
            name: tuple(f"d{number}_{axis}" if axis in axes[name] else size for axis, size in enumerate(shape))
            for number, (name, shape) in enumerate(shapes.items())
        }
        try:
            conversion = Conversion(self._net, named, results)
        except _errors.Error:
            return None
        return conversion if _admits(conversion.shapes, shapes) else None

    def _load(self, conversion: Conversion, results: Sequence[Result]) -> Graph:
        model = conversion.pending.take_bytes()
        net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
        for method, value in self._settings.items():
            getattr(net, method)(value)
        return Graph(net, results, conversion.outputs, conversion.shapes, len(model), set())

    def _keep(self, graph: Graph) -> None:
        self._graphs = [other for other in self._graphs if other is not graph]
        self._graphs.append(graph)
        del self._graphs[:-_MOST_GRAPHS]
        while len(self._graphs) > 1 and sum(kept.size for kept in self._graphs) > _MOST_BYTES:
            del self._graphs[0]


def _in_opencv(name: str) -> str:
    """OpenCV's reader changes the names of tensors in this way."""
    return name.replace("#", "_")


def _as_mat(array: Array) -> Any:
    """OpenCV would take the last of three axes for an image's channels."""
    return cv2.Mat(array, wrap_channels=False) if array.ndim == 3 else array  # type: ignore[no-untyped-call]


def _admits(declared: Shapes, given: Shapes) -> bool:
    for name, shape in declared.items():
        if len(shape) != len(given[name]):
            return False
        if any(isinstance(own, int) and own != size for own, size in zip(shape, given[name], strict=True)):
            return False
    return True


def _changed_axes(shapes: Shapes, earlier: Shapes) -> dict[str, set[int]]:
    """Those that were free or had another size. An image's height and width go together."""
    changed = {}
    for name, shape in shapes.items():
        pairs = zip(shape, earlier.get(name, ()), strict=False)
        axes = {axis for axis, (size, before) in enumerate(pairs) if size != before}
        changed[name] = axes | {2, 3} if len(shape) == 4 and axes & {2, 3} else axes
    return changed
