"""Errors that `except cv2.error` catches."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from .. import _errors


class Error(_errors.Error, cv2.error):
    """Both a `cv2.error` and a `caffe2onnx.Error`."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        # OpenCV keeps these on its class, where they would be those of an earlier error.
        self.msg = self.err = message
        self.file = self.func = ""
        self.code = cv2.Error.StsError
        self.line = 0


@contextmanager
def as_opencv_errors() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except _errors.Error as cause:
        error = Error(str(cause))
        error.problems = cause.problems
        raise error from cause
