"""A Caffe net with the methods of OpenCV 4's `cv2.dnn.Net`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import cv2
import numpy as np

from .. import _net
from .._options import Array, suggestion
from ._errors import Error, as_opencv_errors
from ._graphs import Graphs
from ._layers import Layer, Layers, Result
from ._sizes import Sized, measure

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Unpack

    from .._options import Options, Source


class _Id(int):
    def __getitem__(self, index: int) -> int:
        return (int(self),)[index]


class _Ids(np.ndarray):  # type: ignore[type-arg,unused-ignore]
    """Until OpenCV 4.5.3 these came as a column, so scripts loop over them with `i[0] - 1` as often as with `i - 1`."""

    def __iter__(self) -> Iterator[Any]:
        return (_Id(number) for number in self.tolist()) if self.ndim == 1 else super().__iter__()


class Net:
    """What `readNetFromCaffe` gives. It takes inputs of any size that the net can take, and names of layers."""

    def __init__(self, prototxt: Source, caffemodel: Source, **options: Unpack[Options]) -> None:
        with as_opencv_errors():
            net = _net.Net(prototxt, caffemodel, **options)
        self._native = net._net
        self._input_names = net.inputs
        self._declared = net.blobs
        self._inputs: dict[str, Array] = {}
        self._graphs = Graphs(net._net)
        self._layers = Layers(net, on_change=self._graphs.clear)

    def empty(self) -> bool:
        return len(self._layers.all) == 1

    def setInput(
        self,
        blob: ArrayLike | cv2.UMat,
        name: str = "",
        scalefactor: float = 1.0,
        mean: float | Sequence[float] | None = None,
    ) -> None:
        """Gives an input, or else the first one, the values `(blob - mean) * scalefactor`.

        `mean` has a value for each channel, and those that it lacks are 0.
        """
        if not self._input_names:
            raise Error("the net has no input")
        name = name or self._input_names[0]
        if name not in self._input_names:
            raise Error(f"the net has no input {name!r}{suggestion(name, self._input_names)}")
        array = np.array(blob.get() if isinstance(blob, cv2.UMat) else blob, np.float32, order="C")
        if array.ndim == 0 or array.size == 0:
            raise Error(f"the blob for the input {name!r} is empty")
        # OpenCV 4 had no arrays of one axis, and took a plain list for a row, such as Faster R-CNN's `im_info`.
        if array.ndim == 1 and self._declared[name] == (1, array.size):
            array = array.reshape(1, -1)
        if mean is not None and array.ndim > 1:
            for channel, value in zip(array.swapaxes(0, 1), np.ravel(mean), strict=False):
                channel -= np.float32(value)
        if scalefactor != 1:
            array *= np.float32(scalefactor)
        self._inputs[name] = array

    @overload
    def forward(self, outputName: str | None = None, /) -> Array: ...
    @overload
    def forward(self, outBlobNames: list[str] | tuple[str, ...], /) -> tuple[Array, ...]: ...
    @overload
    def forward(self, *args: Any, **kwargs: Any) -> Any: ...
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The result of the layer `outputName`, or else of the last one. A list of names gives a tuple.

        `forward(outputBlobs, outputName)` gives all the tops of one layer.
        """
        unknown = kwargs.keys() - {"outputName", "outBlobNames", "outputBlobs"}
        if unknown or len(args) > 2:
            raise Error("forward takes outputName, outBlobNames or outputBlobs")
        first = args[0] if args else kwargs.get("outBlobNames")
        if isinstance(first, str):
            return self._compute(self._layers.results(first)[:1])[0]
        if first is not None and len(first) > 0 and isinstance(first[0], str):
            return self._compute([self._layers.results(name)[0] for name in first])
        results = self._layers.results((args[1] if len(args) > 1 else kwargs.get("outputName")) or "")
        if first is not None or len(args) > 1 or "outputBlobs" in kwargs:
            return self._compute(results)
        return self._compute(results[:1])[0]

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Array, ...], ...]:
        """All the tops of each of these layers."""
        groups = [self._layers.results(name) for name in outBlobNames]
        arrays = iter(self._compute([result for group in groups for result in group]))
        return tuple(tuple(next(arrays) for _ in group) for group in groups)

    def _compute(self, results: Sequence[Result]) -> tuple[Array, ...]:
        if not self._inputs and self._input_names:
            raise Error("the net has no input yet; call setInput first")
        arrays = self._graphs.run(self._inputs, results)
        return tuple(_as_in_opencv(arrays[result], self._layers.all[result.writer]) for result in results)

    def getLayerNames(self) -> tuple[str, ...]:
        """The layers from id 1 on. A Convolution goes by the name of its top."""
        return tuple(layer.name for layer in self._layers.all[1:])

    def getLayerId(self, layer: str) -> int:
        """-1 if there is no such layer."""
        return self._layers.id_of(layer)

    def getLayer(self, layerId: int | str | None = None, *, layerName: str = "") -> Layer:
        return self._layers.find(layerName if layerId is None else layerId)

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({layer.type or "__NetInputLayer__" for layer in self._layers.all}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(layer.type == layerType for layer in self._layers.all)

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        """The ids of the layers whose results no layer reads."""
        return np.array(self._layers.unconnected(), np.int32).view(_Ids)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._layers.all[number].name for number in self._layers.unconnected())

    def getParam(self, layer: int | str | None = None, numParam: int = 0, *, layerName: str = "") -> Array:
        """A copy of one of a layer's blobs."""
        return self.getLayer(layer, layerName=layerName)._weight(numParam)

    def setParam(
        self, layer: int | str | None = None, numParam: int = 0, blob: ArrayLike = (), *, layerName: str = ""
    ) -> None:
        self.getLayer(layer, layerName=layerName)._set_weight(numParam, blob)

    def setPreferableBackend(self, backendId: int) -> None:
        self._graphs.configure("setPreferableBackend", backendId)

    def setPreferableTarget(self, targetId: int) -> None:
        self._graphs.configure("setPreferableTarget", targetId)

    def enableFusion(self, fusion: bool) -> None:
        """Does nothing. Any layer's result can be had as it is, and OpenCV 5 loses its net when fusion is off."""

    def enableWinograd(self, useWinograd: bool) -> None:
        self._graphs.configure("enableWinograd", useWinograd)

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The ticks that the last pass took. Each layer's own time is 0, as it was for fused layers."""
        return self._graphs.ticks, np.zeros(len(self._layers.all) - 1)

    def getLayersShapes(self, netInputShapes: Any) -> tuple[NDArray[np.int32], tuple[Any, ...], tuple[Any, ...]]:
        """The layers' ids, the shapes of each one's bottoms, and those of its tops."""
        layers = self._measure([netInputShapes])
        bottoms = tuple(tuple(np.array(shape, np.int32) for shape in layer.bottoms) for layer in layers)
        tops = tuple(tuple(np.array(shape, np.int32) for shape in layer.tops) for layer in layers)
        return np.arange(len(layers), dtype=np.int32), bottoms, tops

    def getFLOPS(self, *args: Any, **kwargs: Any) -> int:
        """`getFLOPS([layerId,] netInputShape)`: an estimate of the operations in a pass."""
        return sum(layer.operations() for layer in self._measure([*args, *kwargs.values()]))

    def getMemoryConsumption(self, *args: Any, **kwargs: Any) -> tuple[int, int]:
        """`getMemoryConsumption([layerId,] netInputShape)`: the bytes of the weights, and of all tops."""
        layers = self._measure([*args, *kwargs.values()])
        return sum(layer.weight_bytes() for layer in layers), sum(layer.blob_bytes() for layer in layers)

    def _measure(self, arguments: Sequence[Any]) -> list[Sized]:
        *ids, shapes = arguments
        layers = measure(self._native, self._layers.all, shapes)
        return [sized for sized in layers if not ids or sized.layer is self._layers.find(ids[0])]


def _as_in_opencv(array: Array, layer: Layer) -> Array:
    if layer.type == "DetectionOutput":
        # Each image's best comes first, where Caffe goes class by class. The padding stays last.
        rows = array[0, 0]
        return array[:, :, np.lexsort((-rows[:, 2], rows[:, 0], ~rows.any(axis=1)))]
    return array if array.ndim >= 2 else array.reshape(-1, 1)
