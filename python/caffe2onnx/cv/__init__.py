"""OpenCV 4's `readNetFromCaffe` and `readNet`, for OpenCV 5.

    import caffe2onnx.cv
    caffe2onnx.cv.install()

After that, a script that loads Caffe models through `cv2.dnn` needs no other change. Models are converted in memory as
they are needed, and `cv2.dnn` runs them. Under OpenCV 4, which reads Caffe models itself, nothing is replaced.
"""

try:
    import cv2  # noqa: F401
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("caffe2onnx.cv needs OpenCV: pip install opencv-python", name="cv2") from missing

from ._errors import Error
from ._layers import Layer
from ._loaders import install, readNet, readNetFromCaffe
from ._net import Net

__all__ = ["Error", "Layer", "Net", "install", "readNet", "readNetFromCaffe"]
