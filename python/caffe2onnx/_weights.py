"""A net's weights as arrays that can be changed in place.

From the moment that a blob is first looked at, its one array here owns the values, whichever layers share it. The
native net gets a copy whenever it is about to be used and the array has changed.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._options import Array, floats, suggestion

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Parameter(NamedTuple):
    """One of a layer's blobs. `owner` is the same number for all that are one shared blob."""

    layer: str
    position: int
    number: int
    shape: tuple[int, ...]
    owner: int
    is_given: bool
    filler: dict[str, Any] | None
    stored_shape: Sequence[int] | None


class _Owned(NamedTuple):
    array: Array
    # Of the values that the native net has.
    digest: int


class Weights:
    def __init__(self, net: _native.Net, entries: Sequence[Mapping[str, Any]]) -> None:
        self._net = net
        self._owned: dict[int, _Owned] = {}
        self._lock = threading.RLock()
        # Counts the changes to the native net.
        self.version = 0
        self.parameters = [
            Parameter(
                e["layer"],
                e["position"],
                e["index"],
                tuple(e["shape"]),
                e["owner"],
                e["is_given"],
                e["filler"],
                e["stored_shape"],
            )
            for e in entries
        ]

    def array(self, parameter: Parameter) -> Array:
        with self._lock:
            if parameter.owner not in self._owned:
                array = self._net.weight(parameter.layer, parameter.number)
                self._owned[parameter.owner] = _Owned(array, _native.digest(array))
            array = self._owned[parameter.owner].array
        # Layers may share a blob in different shapes.
        return array if array.shape == parameter.shape else array.reshape(parameter.shape)

    def replace(self, parameter: Parameter, values: ArrayLike) -> None:
        """Arrays that were handed out before keep the old values, unless `values` is that array, as after `*=`."""
        with self._lock:
            owned = self._owned.get(parameter.owner)
            if owned is not None and values is owned.array:
                return
            self._set(parameter, floats(values))
            self._owned.pop(parameter.owner, None)

    def hand_over(self) -> None:
        """Gives the native net what was changed in place."""
        with self._lock:
            for owner, (array, known) in self._owned.items():
                digest = _native.digest(array)
                if digest != known:
                    parameter = self.parameters[owner]
                    self._set(parameter, array.reshape(parameter.shape))
                    self._owned[owner] = _Owned(array, digest)

    def _set(self, parameter: Parameter, values: Array) -> None:
        self._net.set_weight(parameter.layer, parameter.number, values)
        self.version += 1


class Blobs:
    """A layer's weights: `blobs[0]` is usually the weight and `blobs[1]` the bias.

    Replace one with `blobs[i] = array`, or change it in place with `blobs[i][...] = values`.
    """

    def __init__(self, weights: Weights, parameters: Sequence[Parameter]) -> None:
        self._weights = weights
        self._parameters = parameters

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Array]:
        return (self._weights.array(parameter) for parameter in self._parameters)

    def __getitem__(self, index: int) -> Array:
        return self._weights.array(self._parameters[operator.index(index)])

    def __setitem__(self, index: int, values: ArrayLike) -> None:
        self._weights.replace(self._parameters[operator.index(index)], values)

    def __repr__(self) -> str:
        return f"<{len(self)} blobs of {self._parameters[0].layer!r}>"


class Params(Mapping[str, Blobs]):
    def __init__(self, weights: Weights) -> None:
        by_position: dict[int, list[Parameter]] = {}
        for parameter in weights.parameters:
            by_position.setdefault(parameter.position, []).append(parameter)
        self._layers = {own[0].layer: Blobs(weights, own) for own in by_position.values()}

    def __getitem__(self, name: str) -> Blobs:
        if name not in self._layers:
            raise KeyError(f"no layer with weights is named {name!r}{suggestion(str(name), self._layers)}")
        return self._layers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)
