"""`Net`, which has pycaffe's habits where they make sense."""

from __future__ import annotations

import json
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from . import _native, _reports
from ._options import Array, Options, StrPath, floats, suggestion

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack


class Blobs:
    """A layer's weights: `blobs[0]` is usually the weight and `blobs[1]` the bias.

    Replace one with `blobs[i] = array`, or change it in place with `blobs[i][...] = values`.
    """

    def __init__(self, net: _native.Net, layer: str, count: int) -> None:
        self._net, self._layer, self._indices = net, layer, range(count)
        self._lent: dict[int, Array] = {}

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in self._indices)

    def __getitem__(self, index: int) -> Array:
        index = self._indices[operator.index(index)]
        if index not in self._lent:
            self._lent[index] = self._net.weight(self._layer, index)
        return self._lent[index]

    def __setitem__(self, index: int, values: ArrayLike) -> None:
        index = self._indices[operator.index(index)]
        self._net.set_weight(self._layer, index, floats(values))
        self._lent.pop(index, None)

    def __repr__(self) -> str:
        return f"<{len(self)} blobs of {self._layer!r}>"

    def _collect(self) -> None:
        """Takes over what was changed in place, and forgets the arrays that nobody can change any more."""
        for index in list(self._lent):
            self._net.set_weight(self._layer, index, self._lent[index])
            # The dictionary's reference, and the call's.
            if sys.getrefcount(self._lent[index]) <= 2:
                del self._lent[index]


class _Params(Mapping[str, Blobs]):
    def __init__(self, net: _native.Net, counts: list[tuple[str, int]]) -> None:
        self._layers = {name: Blobs(net, name, count) for name, count in counts}

    def __getitem__(self, name: str) -> Blobs:
        if name not in self._layers:
            raise KeyError(f"no layer with weights is named {name!r}{suggestion(str(name), self._layers)}")
        return self._layers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)


class Net:
    """A Caffe net with its weights. It takes the options of `convert`, such as `phase` and `mean`.

    Attributes:
        layers: The layers of the chosen phase, in order.
        blobs: Each blob's shape at the declared input size, or None where that is not known.
        inputs: The names of the blobs to feed.
        outputs: The names of the blobs that no layer reads.
        params: The weights, as `params[layer][index]`.
    """

    def __init__(self, prototxt: StrPath, caffemodel: StrPath, **options: Unpack[Options]) -> None:
        self._net = _native.Net(prototxt, caffemodel, options)
        layers, blobs, inputs, outputs, counts = json.loads(self._net.describe())
        self.layers = [_reports.layer(entry) for entry in layers]
        self.blobs = MappingProxyType({blob.name: blob.shape for blob in _reports.tensors(blobs)})
        self.inputs: list[str] = [entry["name"] for entry in inputs]
        self.outputs: list[str] = [entry["name"] for entry in outputs]
        self.params: Mapping[str, Blobs] = _Params(self._net, counts)

    def _edited(self) -> _native.Net:
        for blobs in self.params.values():
            blobs._collect()
        return self._net

    def forward(
        self, feed: Mapping[str, ArrayLike] | None = None, /, *, blobs: Sequence[str] = (), **inputs: ArrayLike
    ) -> dict[str, Array]:
        """Runs the net on `inputs`, whose shapes set the net's, and returns `blobs`, or else the outputs.

        A blob has the value that Caffe would hold after the pass. Inputs can also come in a mapping.
        """
        arrays = [(name, floats(values)) for name, values in {**(feed or {}), **inputs}.items()]
        results = self._edited().forward(arrays, [blobs] if isinstance(blobs, str) else list(blobs))
        _reports.warn(self._net.take_notes(), depth=1)
        return dict(results)

    def save(self, path: StrPath) -> None:
        """Writes the caffemodel with the edited weights, and every other byte as it was."""
        self._edited().save(path)

    def convert(self, output: StrPath) -> _reports.Summary:
        """Converts the net, with its edited weights, to an ONNX file."""
        return _reports.summary(self._edited().convert(output))
