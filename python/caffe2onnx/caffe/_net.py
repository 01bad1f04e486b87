"""pycaffe's `Net`."""

from __future__ import annotations

import itertools
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .. import _net, _reports
from .._errors import FileError, MissingFileError, UsageError
from .._options import Array, Options, Source, StrPath, suggestion
from ._absent import refuse
from ._blobs import Blob
from ._passes import Runner
from ._weights import Weight
from ._wiring import Wired, wire

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

TRAIN = 0
TEST = 1

# A caffemodel that has an empty name and no layers.
_NO_WEIGHTS = b"\x0a\x00"


class UnreadableFileError(FileError, RuntimeError):
    """pycaffe raises a RuntimeError for a file that it cannot open."""


class AbsentFileError(UnreadableFileError, MissingFileError):
    """Likewise, for one that does not exist."""


@contextmanager
def _file_errors_as_in_pycaffe() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        error.__class__ = AbsentFileError if isinstance(error, MissingFileError) else UnreadableFileError
        raise


def _contents(prototxt: Source) -> Source:
    """Scripts write a temporary prototxt and delete it, or change their folder, before they call `copy_from`."""
    if isinstance(prototxt, str | os.PathLike) and os.path.isfile(prototxt):
        return Path(prototxt).read_bytes()
    return prototxt


class Layer:
    """A layer's type and weights. A script may derive its Python layers from this class, but they are never run."""

    def __init__(self, type: str, blobs: list[Blob]) -> None:
        self.type = type
        self.blobs = blobs


class Net:
    """`Net(prototxt, caffemodel, TEST)`, `Net(prototxt, TEST, weights=caffemodel)` or `Net(prototxt, TEST)`.

    It also takes the options of `caffe2onnx.convert` that say how to read a net, such as `variant`.

    Attributes:
        blobs: Every blob by name, in order.
        inputs: The names of the blobs to fill.
        outputs: The names of the blobs that no layer reads, sorted.
        bottom_names: The names of each layer's bottoms.
        top_names: The names of each layer's tops.
    """

    def __init__(
        self,
        network_file: Source,
        *arguments: Source | int | Sequence[str] | None,
        weights: Source | None = None,
        stages: Sequence[str] | None = None,
        **keywords: Any,
    ) -> None:
        is_weights_second = bool(arguments) and not isinstance(arguments[0], int)
        names = ["weights", "phase"] if is_weights_second else ["phase", "level", "stages", "weights"]
        if len(arguments) > len(names):
            raise TypeError("write Net(prototxt, caffemodel, phase) or Net(prototxt, phase, weights=caffemodel)")
        given: dict[str, Any] = {"weights": weights, "stages": stages, "phase": TEST, **keywords}
        given.update(zip(names, arguments, strict=False))
        weights = given.pop("weights")
        given.setdefault("stage", given.pop("stages"))
        given["phase"] = {TRAIN: "train", TEST: "test"}.get(given["phase"], given["phase"])
        self._set_up(network_file, weights, **given)

    def _set_up(self, prototxt: Source, weights: Source | None, **options: Unpack[Options]) -> None:
        with _file_errors_as_in_pycaffe():
            net = _net.Net(prototxt, _NO_WEIGHTS if weights is None else weights, **options)
        self._prototxt = _contents(prototxt)
        self._options = options
        self._runner = Runner(net)
        self._has_weights = weights is not None
        self._queues: list[tuple[Blob, Iterator[Array]]] = []
        self._wiring = wire(net.layers)

        layers = self._wiring.layers
        self._layer_names = [layer.name for layer in layers]
        self._blob_names = list(self._wiring.blobs)
        self._blobs: list[Blob] = [self._runner.blobs[name] for name in self._wiring.blobs.values()]
        self.blobs = OrderedDict(zip(self._blob_names, self._blobs, strict=True))
        self.bottom_names = OrderedDict((layer.name, layer.bottoms) for layer in layers)
        self.top_names = OrderedDict((layer.name, layer.tops) for layer in layers)
        self.inputs = [top for layer in layers if layer.type == "Input" for top in layer.tops] or net.inputs
        self.outputs = sorted(net.outputs)

    @cached_property
    def layers(self) -> list[Layer]:
        """Every layer, with the Input and Split layers that Caffe adds."""
        weights = self._runner.weights

        def blobs(layer: Wired) -> list[Blob]:
            return [Weight(weights, own) for position in layer.span for own in weights.by_position.get(position, [])]

        return [Layer(layer.type, blobs(layer)) for layer in self._wiring.layers]

    @cached_property
    def layer_dict(self) -> OrderedDict[str, Layer]:
        return OrderedDict(zip(self._layer_names, self.layers, strict=True))

    @cached_property
    def params(self) -> OrderedDict[str, list[Blob]]:
        """The blobs of each layer that has weights."""
        layers = zip(self._layer_names, self.layers, strict=True)
        return OrderedDict((name, layer.blobs) for name, layer in layers if layer.blobs)

    def reshape(self) -> None:
        """Gives every blob the shape that follows from the inputs'. `forward` does so too."""
        self._runner.reshape()

    def forward(
        self, blobs: Sequence[str] | None = None, start: str | None = None, end: str | None = None, **inputs: ArrayLike
    ) -> dict[str, Array]:
        """Runs the layers from `start` to `end`, and returns the outputs or the tops of `end`, and `blobs`.

        `inputs` are copied into their blobs first. The arrays are the net's memory, which the next pass overwrites.
        """
        first = 0 if start is None else self._layer(start).span.start
        stop = len(self._runner.net.layers) if end is None else self._layer(end).span.stop
        names = [*(self.outputs if end is None else self._layer(end).tops), *(blobs or ())]
        wanted = {self._wiring.blobs[name] for name in names}
        if inputs:
            self._fill(inputs)
        elif first == 0:
            for blob, batches in self._queues:
                blob.data[...] = next(batches)
        _reports.warn(self._runner.forward(range(first, stop), wanted), depth=1)
        return {name: self.blobs[name].data for name in names}

    def _layer(self, name: str) -> Wired:
        if name not in self._layer_names:
            raise UsageError(f"there is no layer named {name!r}{suggestion(str(name), self._layer_names)}")
        return self._wiring.layers[self._layer_names.index(name)]

    def _fill(self, inputs: dict[str, ArrayLike]) -> None:
        if inputs.keys() != set(self.inputs):
            raise UsageError(f"the net's inputs are {self.inputs}, not {list(inputs)}")
        for name, values in inputs.items():
            blob = self.blobs[name]
            shape = np.shape(values)
            if shape[:1] != blob.shape[:1]:
                advice = f"call net.blobs[{name!r}].reshape first, or use forward_all"
                raise UsageError(f"the array for {name!r} is {shape}, but the blob is {blob.shape}; {advice}")
            blob.data[...] = values

    def forward_all(self, blobs: Sequence[str] | None = None, **inputs: ArrayLike) -> dict[str, Array]:
        """Runs any number of items in batches of the net's size, and returns the outputs and `blobs` for them all."""
        arrays = {name: np.asarray(values, np.float32) for name, values in inputs.items()}
        count = min((len(array) for array in arrays.values()), default=0)
        if count == 0:
            raise UsageError(f"forward_all needs at least one item for each of {self.inputs}")
        parts: dict[str, list[Array]] = {}
        for batch in self._batches(arrays, count):
            for name, values in self.forward(blobs, None, None, **batch).items():
                parts.setdefault(name, []).append(values.copy())
        # Only a blob that has a row for each item has rows for the padding.
        joined = {name: np.concatenate(part) for name, part in parts.items()}
        padded_count = count + -count % self._blobs[0].num
        return {name: values[:count] if len(values) == padded_count else values for name, values in joined.items()}

    def _batches(self, arrays: dict[str, Array], count: int) -> Iterator[dict[str, Array]]:
        size = self._blobs[0].num
        for first in range(0, count, size):
            batch = {name: np.zeros((size, *array.shape[1:]), np.float32) for name, array in arrays.items()}
            for name, array in arrays.items():
                items = array[first : first + size]
                batch[name][: len(items)] = items
            yield batch

    def copy_from(self, weights: Source) -> None:
        """Takes the weights of the layers that this file has too, by their names."""
        with _file_errors_as_in_pycaffe():
            donor = _net.Net(self._prototxt, weights, **self._options)
        self._runner.finish_last()
        if self._has_weights or "layers" in vars(self):
            self._runner.weights.copy_from(donor._weights)
        else:
            # Nothing can refer to the fillers' values yet, and this way the file need not be loaded.
            self._runner.take_weights_of(donor)
        self._has_weights = True

    def load_hdf5(self, weights: Source) -> None:
        """The same as `copy_from`, which reads both formats."""
        self.copy_from(weights)

    def save(self, path: StrPath) -> None:
        """Writes a caffemodel with this net's layers and their present weights."""
        self._runner.finish_last()
        self._runner.weights.hand_over()
        self._runner.net._net.save_anew(path)

    def set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Gives a MemoryData layer its items, of which each pass takes the next batch."""
        layer = self._wiring.layers[0]
        if layer.type != "MemoryData":
            raise UsageError("set_input_arrays needs a net whose first layer is a MemoryData")
        blob = self.blobs[layer.tops[0]]
        items = np.asarray(data, np.float32)
        if items.shape[1:] != blob.shape[1:] or not len(items) or len(items) % blob.num:
            raise UsageError(f"the array is {items.shape}, which is not a number of batches of {blob.shape}")
        self._queues = [(blob, itertools.cycle(items.reshape(-1, *blob.shape)))]
        for top in layer.tops[1:2]:
            self.blobs[top].reshape(blob.num)
            batches = np.asarray(labels, np.float32).reshape(-1, blob.num)
            self._queues.append((self.blobs[top], itertools.cycle(batches)))

    def backward(self, *arguments: object, **keywords: object) -> NoReturn:
        refuse("backward")

    def forward_backward_all(self, *arguments: object, **keywords: object) -> NoReturn:
        refuse("backward")
