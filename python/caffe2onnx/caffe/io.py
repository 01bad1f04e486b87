"""`caffe.io`: pictures, preprocessing, and arrays to and from protobuf messages."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._errors import FileError, UsageError
from .._options import Array, StrPath
from ._absent import optional
from ._resize import resize_image
from ._transformer import Transformer
from .proto import caffe_pb2

__all__ = [
    "Transformer",
    "array_to_blobproto",
    "array_to_datum",
    "arraylist_to_blobprotovector_str",
    "blobproto_to_array",
    "blobprotovector_str_to_arraylist",
    "caffe_pb2",
    "datum_to_array",
    "load_image",
    "oversample",
    "resize_image",
]

# How many crops `oversample` makes of a picture, and which of them is the middle.
CROPS = 10
MIDDLE_CROP = 4
# scikit-image's shares of red, green and blue in grey.
_LUMINANCE = (0.2125, 0.7154, 0.0721)


def load_image(filename: StrPath | IO[bytes], color: bool = True) -> Array:
    """A picture as height x width x channels, from 0 to 1, in RGB or else grey. Alpha and EXIF rotation are ignored."""
    cv2 = optional("cv2", "load_image")
    contents = Path(filename).read_bytes() if isinstance(filename, str | os.PathLike) else filename.read()
    pixels = cv2.imdecode(np.frombuffer(contents, np.uint8), cv2.IMREAD_UNCHANGED) if contents else None
    if pixels is None:
        raise FileError(f"{filename}: this is not a picture, or it is cut off")
    values = np.atleast_3d(pixels / (np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1))
    if values.shape[2] < 3:
        values = values[:, :, :1].repeat(3 if color else 1, axis=2)
    else:
        values = values[:, :, 2::-1]
        if not color:
            values = np.atleast_3d(values @ _LUMINANCE)
    return np.ascontiguousarray(values, np.float32)


def oversample(images: Iterable[NDArray[Any]], crop_dims: Sequence[int]) -> Array:
    """Ten crops of each picture: the four corners and the middle, and then their mirror images."""
    height, width = crop_dims
    crops = []
    for image in images:
        bottom = image.shape[0] - height
        right = image.shape[1] - width
        if bottom < 0 or right < 0:
            raise UsageError(f"a picture of {image.shape} is smaller than the crop of {height} x {width}")
        corners = [(0, 0), (0, right), (bottom, 0), (bottom, right), (bottom // 2, right // 2)]
        five = [image[top : top + height, left : left + width] for top, left in corners]
        crops += five + [crop[:, ::-1] for crop in five]
    return np.array(crops, np.float32)


def blobproto_to_array(blob: Any, return_diff: bool = False) -> NDArray[np.float64]:
    """A `BlobProto`'s values in its shape. A mean file gives 1 x channels x height x width."""
    values = (blob.diff or blob.double_diff) if return_diff else (blob.data or blob.double_data)
    axes = ["num", "channels", "height", "width"]
    shape = [getattr(blob, axis) for axis in axes] if any(map(blob.HasField, axes)) else list(blob.shape.dim)
    return np.array(values, np.float64).reshape(shape)


def array_to_blobproto(arr: NDArray[Any], diff: NDArray[Any] | None = None) -> Any:
    """A `BlobProto` of this array."""
    differences = [] if diff is None else diff.ravel().tolist()
    return caffe_pb2.BlobProto(shape={"dim": arr.shape}, data=arr.ravel().tolist(), diff=differences)


def arraylist_to_blobprotovector_str(arraylist: Iterable[NDArray[Any]]) -> bytes:
    """The bytes of a `BlobProtoVector`."""
    vector = caffe_pb2.BlobProtoVector()
    for array in arraylist:
        vector.blobs.add().ParseFromString(array_to_blobproto(array).SerializeToString())
    return bytes(vector.SerializeToString())


def blobprotovector_str_to_arraylist(str: bytes) -> list[NDArray[np.float64]]:
    """The arrays in the bytes of a `BlobProtoVector`."""
    return [blobproto_to_array(blob) for blob in caffe_pb2.BlobProtoVector.FromString(str).blobs]


def array_to_datum(arr: NDArray[Any], label: int | None = None) -> Any:
    """A `Datum`, as a database holds it, of a channels x height x width array."""
    if arr.ndim != 3:
        raise UsageError(f"a Datum has three axes, not {arr.shape}")
    values = {"data": arr.tobytes()} if arr.dtype == np.uint8 else {"float_data": arr.ravel().tolist()}
    return caffe_pb2.Datum(channels=arr.shape[0], height=arr.shape[1], width=arr.shape[2], label=label, **values)


def datum_to_array(datum: Any) -> NDArray[Any]:
    """A `Datum`'s values as channels x height x width."""
    values = np.frombuffer(datum.data, np.uint8).copy() if datum.data else np.array(datum.float_data, np.float64)
    return values.reshape(datum.channels, datum.height, datum.width)
