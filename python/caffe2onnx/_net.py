"""`Net`, which has pycaffe's habits where they make sense."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from . import _native, _reports
from ._options import Array, Options, Source, StrPath, floats
from ._weights import Blobs, Params, Weights

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack


class Net:
    """A Caffe net with its weights. It takes the files and the options of `convert`, such as `phase` and `mean`.

    Attributes:
        layers: The layers of the chosen phase, in order.
        blobs: Each blob's shape at the declared input size, or None where that is not known.
        inputs: The names of the blobs to feed.
        outputs: The names of the blobs that no layer reads.
        params: The weights, as `params[layer][index]`.
    """

    def __init__(self, prototxt: Source, caffemodel: Source, **options: Unpack[Options]) -> None:
        self._net = _native.Net(prototxt, caffemodel, options)
        layers, blobs, inputs, outputs, parameters = json.loads(self._net.describe())
        self.layers = [_reports.layer(entry) for entry in layers]
        self.blobs = MappingProxyType({blob.name: blob.shape for blob in _reports.tensors(blobs)})
        self.inputs: list[str] = [entry["name"] for entry in inputs]
        self.outputs: list[str] = [entry["name"] for entry in outputs]
        self._weights = Weights(self._net, parameters)
        self.params: Mapping[str, Blobs] = Params(self._weights)

    def _edited(self) -> _native.Net:
        self._weights.hand_over()
        return self._net

    def forward(
        self, feed: Mapping[str, ArrayLike] | None = None, /, *, blobs: Sequence[str] = (), **inputs: ArrayLike
    ) -> dict[str, Array]:
        """Runs the net on `inputs`, whose shapes set the net's, and returns `blobs`, or else the outputs.

        A blob has the value that Caffe would hold after the pass. Inputs can also come in a mapping.
        """
        arrays = [(name, floats(values)) for name, values in {**(feed or {}), **inputs}.items()]
        names = [blobs] if isinstance(blobs, str) else list(blobs)
        results, notes = self._edited().forward(arrays, names)
        _reports.warn(notes, depth=1)
        return dict(results)

    def save(self, path: StrPath) -> None:
        """Writes the caffemodel with the edited weights, and every other byte as it was."""
        self._edited().save(path)

    def convert(self, output: StrPath) -> _reports.Summary:
        """Converts the net, with its edited weights, to an ONNX file."""
        return _reports.summary(self._edited().convert(output))
