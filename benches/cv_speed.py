"""Times `caffe2onnx.cv` on the models that are named. Under OpenCV 4, that times OpenCV's own Caffe importer.

python benches/cv_speed.py PROTOTXT CAFFEMODEL 1,3,300,300 1,3,310,290 1,3,290,310
"""

import sys
import time

import numpy as np

from caffe2onnx import cv

ROUNDS = 7


def timed_pass(net: cv.Net, blob: np.ndarray) -> float:
    start = time.perf_counter()
    net.setInput(blob)
    net.forward()
    return time.perf_counter() - start


def one_round(prototxt: str, caffemodel: str, blobs: list[np.ndarray]) -> list[float]:
    start = time.perf_counter()
    net = cv.readNetFromCaffe(prototxt, caffemodel)
    first = time.perf_counter() - start + timed_pass(net, blobs[0])
    later = min(timed_pass(net, blobs[0]) for _ in range(5))
    return [first, later, *(timed_pass(net, blob) for blob in blobs[1:])]


if __name__ == "__main__":
    prototxt, caffemodel, *shapes = sys.argv[1:]
    random = np.random.default_rng(0)
    blobs = [random.uniform(-1, 1, [int(size) for size in shape.split(",")]).astype(np.float32) for shape in shapes]
    best = np.min([one_round(prototxt, caffemodel, blobs) for _ in range(ROUNDS)], axis=0) * 1e3
    print(f"load and first pass {best[0]:.1f} ms, later {best[1]:.1f} ms, new sizes", *(f"{t:.1f}" for t in best[2:]))
