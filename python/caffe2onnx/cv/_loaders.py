"""The functions that load a net."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import cv2

from ._errors import Error
from ._net import Net

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._options import Options, Source

# Taken before `install` can replace them.
_READ_ANY = cv2.dnn.readNet
_READ_CAFFE = getattr(cv2.dnn, "readNetFromCaffe", None) if cv2.__version__.startswith(("3.", "4.")) else None

# A caffemodel with an empty name and no layers.
_NO_WEIGHTS = b"\n\0"


def readNetFromCaffe(
    prototxt: Source | None = None,
    caffeModel: Source | None = None,
    *,
    bufferProto: Source | None = None,
    bufferModel: Source | None = None,
    **options: Unpack[Options],
) -> Net:
    """Loads a Caffe model from two paths, or from two buffers that hold the files.

    The options are those of `caffe2onnx.convert` that say how to read a net, such as `variant` and `layer`.
    """
    prototxt = bufferProto if prototxt is None else prototxt
    weights = bufferModel if caffeModel is None else caffeModel
    if prototxt is None or _is_empty(prototxt):
        raise Error("a Caffe model needs its prototxt")
    if _READ_CAFFE is not None:
        if options:
            raise Error("options need OpenCV 5, since OpenCV 4 reads the model itself")
        net: Net = _READ_CAFFE(prototxt) if weights is None else _READ_CAFFE(prototxt, weights)
        return net
    return Net(prototxt, _NO_WEIGHTS if weights is None or _is_empty(weights) else weights, **options)


def readNet(*args: Any, **kwargs: Any) -> Any:
    """`readNet(model, config="", framework="")` or `readNet(framework, bufferModel, bufferConfig)`.

    Caffe's two files may come in either order. Models of other frameworks go to OpenCV's own `readNet`.
    """
    takes_buffers = "bufferModel" in kwargs or (len(args) > 1 and args[1] is not None and not _is_path(args[1]))
    names = ("framework", "bufferModel", "bufferConfig") if takes_buffers else ("model", "config", "framework")
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    framework = str(given.get("framework") or "").lower()
    if takes_buffers:
        if framework == "caffe":
            return readNetFromCaffe(given.get("bufferConfig"), given.get("bufferModel"))
        return _READ_ANY(*args, **kwargs)

    model = given.get("model")
    config = given.get("config")
    if _extension(model) == ".prototxt" or _extension(config) == ".caffemodel":
        return readNetFromCaffe(model, config)
    if framework == "caffe" or _extension(model) == ".caffemodel" or _extension(config) == ".prototxt":
        return readNetFromCaffe(config, model)
    return _READ_ANY(*args, **kwargs)


def install() -> None:
    """Puts `readNetFromCaffe` and `readNet` into `cv2.dnn`. Call it before any `from cv2.dnn import ...`."""
    if _READ_CAFFE is None:
        vars(cv2.dnn).update(readNetFromCaffe=readNetFromCaffe, readNet=readNet)
        # OpenCV's own samples, and the many scripts that began as one, list it among the choices.
        vars(cv2.dnn).setdefault("DNN_BACKEND_HALIDE", 1)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_empty(source: Source) -> bool:
    return not isinstance(source, os.PathLike) and len(source) == 0


def _extension(path: Any) -> str:
    return os.path.splitext(os.fsdecode(path))[1].lower() if _is_path(path) else ""
