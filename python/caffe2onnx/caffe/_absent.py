"""What pycaffe has and this module has not."""

from __future__ import annotations

import importlib
from typing import Any, NoReturn

from .._errors import UnsupportedError

TRAINING = "caffe2onnx runs nets forward, and does not train them or compute gradients"
NET_SPEC = "caffe2onnx reads prototxts, and does not build or edit them; edit the text instead"


def refuse(what: str, reason: str = TRAINING) -> NoReturn:
    raise UnsupportedError(f"{what} is not available: {reason}")


class Absent:
    """Stands in for a class or a namespace. Scripts import these without using them, so only a use fails."""

    def __init__(self, what: str, reason: str) -> None:
        self._what = what
        self._reason = reason

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        refuse(self._what, self._reason)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(self._what, self._reason)


def optional(module: str, purpose: str) -> Any:
    """Imports a module that the `caffe` extra brings."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {module}; install caffe2onnx-rs with its extra [caffe]") from error
