"""Converts Caffe models to ONNX exactly, and does what Caffe's own API was used for.

>>> session = onnxruntime.InferenceSession(caffe2onnx.convert("deploy.prototxt", "net.caffemodel"))

Every failure is a `caffe2onnx.Error` with the command's message, in which options are spelt as keywords.
Other threads run while a call works.
"""

from ._errors import Error, FileError, InvalidError, MismatchError, Problem, UnsupportedError, UsageError
from ._functions import convert, inspect, read_mean, rewrite, verify
from ._native import VERSION
from ._net import Net
from ._options import Options
from ._own_layers import OwnLayer
from ._reports import Layer, Note, Summary, Tensor, Verification
from ._weights import Blobs

__version__ = VERSION
__all__ = [
    "Blobs",
    "Error",
    "FileError",
    "InvalidError",
    "Layer",
    "MismatchError",
    "Net",
    "Note",
    "Options",
    "OwnLayer",
    "Problem",
    "Summary",
    "Tensor",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "convert",
    "inspect",
    "read_mean",
    "rewrite",
    "verify",
]
