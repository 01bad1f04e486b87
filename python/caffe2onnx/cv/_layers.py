"""A net's layers under the names, numbers and types that OpenCV 4 gave them."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _native, _net
from .._options import Array, floats, suggestion
from .._weights import Parameter
from ._errors import Error, as_opencv_errors

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_TYPES = {"ConvolutionDepthwise": "Convolution"}


class Result(NamedTuple):
    """A blob as one layer left it."""

    blob: str
    # The layer's id.
    writer: int
    # What to ask the converter for.
    output: str


class Store(NamedTuple):
    """Where the weights are, and what to call when they change."""

    net: _native.Net
    on_change: Callable[[], None]


class Layer:
    """What `Net.getLayer` gives: a `name`, a `type` and `blobs`."""

    def __init__(self, name: str, type: str, store: Store, parameters: Sequence[Parameter] = ()) -> None:
        self.name = name
        self.type = type
        self._store = store
        self._parameters = list(parameters)
        self._reads: list[Result] = []
        self._results: list[Result] = []

    @property
    def blobs(self) -> tuple[Array, ...]:
        """Copies of the weights, with at least two axes. Assign a list to replace them."""
        return tuple(self._weight(index) for index, parameter in enumerate(self._parameters) if parameter.is_given)

    @blobs.setter
    def blobs(self, arrays: Sequence[ArrayLike]) -> None:
        for index, array in enumerate(arrays):
            self._set_weight(index, array)
        # A bias that is left out is none.
        if self.type in ("Convolution", "Deconvolution", "InnerProduct") and len(arrays) == 1 < len(self._parameters):
            self._set_weight(1, np.zeros(self._parameters[1].shape))

    def outputNameToIndex(self, outputName: str) -> int:
        """The position of a blob among the layer's tops, or -1. The tops of layer 0 are the net's inputs."""
        blobs = [result.blob for result in self._results]
        return blobs.index(outputName) if outputName in blobs else -1

    def _parameter(self, index: int) -> Parameter:
        if not 0 <= index < len(self._parameters):
            raise Error(f"layer {self.name!r} has no blob {index}; it has {len(self._parameters)}")
        return self._parameters[index]

    def _weight(self, index: int) -> Array:
        parameter = self._parameter(index)
        with as_opencv_errors():
            array = self._store.net.weight(parameter.layer, parameter.number)
        if self.type == "InnerProduct":
            return array.reshape(1, -1) if index == 1 else array.reshape(array.shape[-2:])
        # Old files pad every shape to four axes.
        if parameter.stored_shape and prod(parameter.stored_shape) == array.size:
            array = array.reshape(parameter.stored_shape)
        return array.reshape(-1, 1) if array.ndim < 2 else array

    def _set_weight(self, index: int, values: ArrayLike) -> None:
        parameter = self._parameter(index)
        with as_opencv_errors():
            self._store.net.set_weight(parameter.layer, parameter.number, floats(values))
        self._parameters[index] = parameter._replace(is_given=True)
        self._store.on_change()

    def __repr__(self) -> str:
        return f"<{self.type} layer {self.name!r}>"


class Layers:
    """Layer 0 stands for the inputs. Data layers and those that only training needs are left out."""

    def __init__(self, net: _net.Net, on_change: Callable[[], None]) -> None:
        store = Store(net._net, on_change)
        parameters: dict[int, list[Parameter]] = {}
        for parameter in net._weights.parameters:
            parameters.setdefault(parameter.position, []).append(parameter)

        inputs = Layer("_input", "", store)
        inputs._results = [Result(name, 0, name) for name in net.inputs]
        self.all = [inputs]
        self._ids = {inputs.name: 0}
        latest = {result.blob: result for result in inputs._results}
        own_names: dict[str, int] = {}
        names_seen: Counter[str] = Counter()
        outputs_seen: Counter[str] = Counter()
        for position, own in enumerate(net.layers):
            tops = [top.name for top in own.tops]
            outputs = [_output(top, own.name, outputs_seen) for top in tops]
            reads = [latest[bottom] for bottom in own.bottoms if bottom in latest]
            is_source = not own.bottoms and any(top in net.inputs for top in tops)
            if is_source or len(reads) < len(own.bottoms) or _is_for_training(net, own.bottoms, tops):
                continue
            name = tops[0] if own.type == "Convolution" and len(tops) == 1 else own.name
            layer = Layer(
                _numbered(name, names_seen), _TYPES.get(own.type, own.type), store, parameters.get(position, ())
            )
            layer._reads = reads
            layer._results = [Result(top, len(self.all), output) for top, output in zip(tops, outputs, strict=True)]
            latest.update((result.blob, result) for result in layer._results)
            self._ids.setdefault(layer.name, len(self.all))
            own_names.setdefault(own.name, len(self.all))
            self.all.append(layer)
        # Early releases of OpenCV 4 knew a Convolution by its own name.
        self._ids = own_names | self._ids

    def id_of(self, name: str) -> int:
        return self._ids.get(name, -1)

    def find(self, key: int | str) -> Layer:
        number = self.id_of(key) if isinstance(key, str) else operator.index(key)
        if not 0 <= number < len(self.all):
            raise Error(f"the net has no layer {key!r}{suggestion(str(key), self._ids)}")
        return self.all[number]

    def unconnected(self) -> list[int]:
        """The layers of which no result is read."""
        read = {result.writer for layer in self.all for result in layer._reads}
        return [number for number in range(1, len(self.all)) if number not in read]

    def results(self, name: str) -> list[Result]:
        """Those of the last layer, if `name` is empty. A layer without a top, such as Silence, hands on its bottoms."""
        layer = self.find(name) if name else self.all[-1]
        return layer._results or layer._reads


def _is_for_training(net: _net.Net, bottoms: Sequence[str], tops: Sequence[str]) -> bool:
    # A layer that works in place on an input is not.
    return any(net._net.is_for_training(top) and top not in bottoms for top in tops)


def _output(top: str, layer: str, seen: Counter[str]) -> str:
    output = f"{top}@{layer}"
    seen[output] += 1
    return f"{output}#{seen[output]}" if seen[output] > 1 else output


def _numbered(name: str, seen: Counter[str]) -> str:
    repeats = seen[name]
    seen[name] += 1
    return f"{name}_{repeats}" if repeats else name
