"""pycaffe's interface for inference, without Caffe.

>>> import caffe2onnx.caffe as caffe
>>> net = caffe.Net("deploy.prototxt", "net.caffemodel", caffe.TEST)

Everything runs on the CPU. Whatever serves training can be imported, and raises an error when it is used.
"""

import sys

from . import classifier, io, proto
from ._absent import NET_SPEC, TRAINING, Absent
from ._blobs import Blob
from ._net import TEST, TRAIN, Layer, Net
from ._weights import set_random_seed
from .classifier import Classifier

# The release of Caffe whose behaviour this follows, since scripts test for it.
__version__ = "1.0.0"

SGDSolver = NesterovSolver = AdaGradSolver = RMSPropSolver = AdaDeltaSolver = AdamSolver = Absent("a solver", TRAINING)
get_solver = SGDSolver
NetSpec = layers = params = to_proto = Absent("NetSpec", NET_SPEC)


def set_mode_cpu() -> None:
    """Changes nothing."""


def set_mode_gpu() -> None:
    """Changes nothing: the CPU computes the same numbers."""


def set_device(device: int) -> None:
    """Changes nothing."""


def init_log(level: int = 0, to_stderr: bool = True) -> None:
    """Changes nothing: there is no log."""


def install() -> None:
    """Makes `import caffe` give this module, for programs that import it in many files."""
    for name, module in list(sys.modules.items()):
        if name == __name__ or name.startswith(f"{__name__}."):
            sys.modules["caffe" + name.removeprefix(__name__)] = module


__all__ = [
    "TEST",
    "TRAIN",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "Blob",
    "Classifier",
    "Layer",
    "NesterovSolver",
    "Net",
    "NetSpec",
    "RMSPropSolver",
    "SGDSolver",
    "classifier",
    "get_solver",
    "init_log",
    "install",
    "io",
    "layers",
    "params",
    "proto",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
    "to_proto",
]
