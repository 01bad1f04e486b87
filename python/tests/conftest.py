from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


class Case:
    """A net of tests/cases, with what Caffe computed for it."""

    def __init__(self, name):
        self.folder = ROOT / "tests/cases" / name
        self.files = self.folder / "net.prototxt", self.folder / "net.caffemodel"

    def arrays(self, side, run=0):
        return dict(np.load(self.folder / f"{side}-{run}.npz"))


@pytest.fixture
def case():
    return Case


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def example():
    return ROOT / "examples/edges.prototxt", ROOT / "examples/edges.caffemodel"


@pytest.fixture
def ramp():
    """The example's first filter gives 8 everywhere on this, which its gain brings to 2."""
    return np.arange(3).repeat(3).reshape(1, 1, 3, 3)


@pytest.fixture
def installed(monkeypatch):
    """`caffe2onnx.cv.install()`, until the test ends."""
    import cv2

    import caffe2onnx.cv

    for name in ("readNet", "readNetFromCaffe"):
        monkeypatch.setattr(cv2.dnn, name, None, raising=False)
    caffe2onnx.cv.install()
