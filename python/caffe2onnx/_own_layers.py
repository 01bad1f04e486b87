"""Layers for which a function of the user's makes the graph. See docs/own-layers.md."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._reports import Tensor

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class OwnLayer:
    """What a function given to `layer=` is told.

    `parameters` has the layer's fields as they are written: a block is a dictionary, and a field that comes several
    times is a list. A dynamic size of a bottom is a string. A graph of the opset `opset` is always accepted.
    """

    name: str
    type: str
    parameters: dict[str, Any]
    param_str: str
    bottoms: list[Tensor]
    tops: list[str]
    weight_shapes: list[tuple[int, ...]]
    phase: Literal["test", "train"]
    opset: int

    # Not a dataclass, since that module takes as long to import as a small conversion does.
    def __init__(self, fields: Mapping[str, Any], read_weight: Callable[[int], NDArray[np.float32]]) -> None:
        vars(self).update(fields)
        self._read_weight = read_weight

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in OwnLayer.__annotations__)
        return f"OwnLayer({fields})"

    @cached_property
    def weights(self) -> list[NDArray[np.float32]]:
        """Copies of the layer's blobs. A graph that takes them as inputs has no need of these."""
        return [self._read_weight(index) for index in range(len(self.weight_shapes))]


LayerFunction: TypeAlias = Callable[[OwnLayer], object]


def split(option: object) -> tuple[object, list[tuple[str, LayerFunction]]]:
    """The value of `layer=` as its paths, and its functions with their keys."""
    if not isinstance(option, Mapping):
        function = _as_function(option)
        return (option, []) if function is None else (None, [("*", function)])
    paths = {}
    functions = []
    for key, value in option.items():
        function = _as_function(value)
        if function is None:
            paths[key] = value
        else:
            functions.append((key, function))
    return paths, functions


def _as_function(value: object) -> LayerFunction | None:
    # An onnxscript function is callable too, but on tensors.
    if any(hasattr(value, name) for name in ("to_model_proto", "model_proto", "SerializeToString")):
        return lambda _: value
    return value if callable(value) else None


def call(function: LayerFunction, fields: dict[str, Any], read_weight: Callable[[int], Any]) -> bytes | str:
    """Asks `function` about a layer, and gives its graph as bytes or as a path."""
    fields["bottoms"] = [Tensor(name, "float32", shape) for name, shape in fields["bottoms"]]
    fields["weight_shapes"] = [tuple(shape) for shape in fields["weight_shapes"]]
    return _serialised(function(OwnLayer(fields, read_weight)))


def _serialised(graph: Any) -> bytes | str:
    if isinstance(graph, (str, os.PathLike)):
        return os.fsdecode(graph)
    if isinstance(graph, (bytes, bytearray, memoryview)):
        return bytes(graph)
    if hasattr(graph, "to_model_proto"):  # An onnxscript function.
        return _serialised(graph.to_model_proto())
    if hasattr(graph, "model_proto"):  # What torch.onnx.export returns.
        return _serialised(graph.model_proto)
    if hasattr(graph, "opset_import") and hasattr(graph, "graph"):
        return _serialised(graph.SerializeToString())
    raise TypeError(f"it must return an onnx.ModelProto, its bytes or its path, not {type(graph).__name__}")
