"""Caffe's messages for arrays and labels: `BlobProto`, `BlobProtoVector`, `Datum` and SSD's `LabelMap`.

Protobuf makes the classes when they are first used, so that only such scripts need it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._absent import NET_SPEC, TRAINING, Absent, optional

TRAIN = 0
TEST = 1

NetParameter = LayerParameter = Absent("NetParameter", NET_SPEC)
SolverParameter = Absent("a solver", TRAINING)

# Each field has its number, and is optional, repeated, or repeated and packed.
_MESSAGES = {
    "BlobShape": [(1, "packed", "int64", "dim")],
    "BlobProto": [
        (1, "optional", "int32", "num"),
        (2, "optional", "int32", "channels"),
        (3, "optional", "int32", "height"),
        (4, "optional", "int32", "width"),
        (5, "packed", "float", "data"),
        (6, "packed", "float", "diff"),
        (7, "optional", "BlobShape", "shape"),
        (8, "packed", "double", "double_data"),
        (9, "packed", "double", "double_diff"),
    ],
    "BlobProtoVector": [(1, "repeated", "BlobProto", "blobs")],
    "Datum": [
        (1, "optional", "int32", "channels"),
        (2, "optional", "int32", "height"),
        (3, "optional", "int32", "width"),
        (4, "optional", "bytes", "data"),
        (5, "optional", "int32", "label"),
        (6, "repeated", "float", "float_data"),
        (7, "optional", "bool", "encoded"),
    ],
    "LabelMapItem": [
        (1, "optional", "string", "name"),
        (2, "optional", "int32", "label"),
        (3, "optional", "string", "display_name"),
    ],
    "LabelMap": [(1, "repeated", "LabelMapItem", "item")],
}


@functools.cache
def _pool() -> Any:
    """A pool of our own, which cannot clash with another copy of Caffe's messages."""
    file = _protobuf("descriptor_pb2").FileDescriptorProto(name="caffe.proto", package="caffe")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, label, kind, name in fields:
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_OPTIONAL if label == "optional" else field.LABEL_REPEATED
            if label == "packed":
                field.options.packed = True
            if kind in _MESSAGES:
                field.type = field.TYPE_MESSAGE
                field.type_name = f".caffe.{kind}"
            else:
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    pool = _protobuf("descriptor_pool").DescriptorPool()
    pool.Add(file)
    return pool


def _protobuf(module: str) -> Any:
    return optional(f"google.protobuf.{module}", "caffe_pb2")


def _message_class(name: str) -> Any:
    return _protobuf("message_factory").GetMessageClass(_pool().FindMessageTypeByName(f"caffe.{name}"))


class _Proxy:
    """Passes everything on to an object of protobuf's, whose classes cannot be derived from."""

    _inner: Any

    def __init__(self, inner: Any) -> None:
        vars(self)["_inner"] = inner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._inner, name, value)

    def __repr__(self) -> str:
        return repr(self._inner)


class _Numbers(_Proxy):
    """A repeated field that NumPy reads as float64, as it did in pycaffe's time. Protobuf now offers it float32."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._inner, dtype or np.float64)

    def __len__(self) -> int:
        return len(self._inner)

    def __iter__(self) -> Iterator[float]:
        yield from self._inner

    def __getitem__(self, index: int | slice) -> Any:
        return self._inner[index]

    def __setitem__(self, index: int | slice, value: object) -> None:
        self._inner[index] = value


class BlobProto(_Proxy):
    """An array, as a mean file holds it."""

    def __init__(self, **fields: object) -> None:
        super().__init__(_message_class("BlobProto")(**fields))

    @classmethod
    def FromString(cls, serialized: bytes) -> BlobProto:
        blob = cls()
        blob.ParseFromString(serialized)
        return blob

    @property
    def data(self) -> _Numbers:
        return _Numbers(self._inner.data)


def __getattr__(name: str) -> Any:
    if name not in _MESSAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _message_class(name)
