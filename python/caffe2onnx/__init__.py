"""Converts Caffe models to ONNX exactly, and does what Caffe's own API was used for.

>>> session = onnxruntime.InferenceSession(caffe2onnx.convert("deploy.prototxt", "net.caffemodel"))

Every failure is a `caffe2onnx.Error` with the command's message, in which options are spelt as keywords.
Other threads run while a call works.
"""

from ._errors import Error, FileError, InvalidError, MismatchError, Problem, UnsupportedError, UsageError
from ._functions import convert, inspect, read_mean, rewrite, verify
from ._native import VERSION
from ._net import Blobs, Net
from ._options import Options
from ._reports import Layer, Note, Summary, Tensor, Verification

__version__ = VERSION
__all__ = [
    "Blobs",
    "Error",
"FileError","InvalidError","MismatchError","Problem","UnsupportedError","UsageError",
    "Layer",
    "Net",
    "Note",
    "Options",
    "Summary",
    "Tensor",
    "Verification",
    "convert",
    "inspect",
    "read_mean",
    "rewrite",
    "verify",
]
