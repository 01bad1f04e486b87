"""Times ONNX files in ONNX Runtime on one input, and Caffe files in OpenCV 4.

    engine_speed.py INPUTS.npz MODEL.onnx [MODEL.onnx ...]      the files take turns, so that all meet the same noise
    engine_speed.py INPUTS.npz NET.prototxt NET.caffemodel      under a Python that has OpenCV 4

`caffe_speed.py` times Caffe, and `forward_speed.py` our own engine.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SECONDS = 10


def onnxruntime_session(path: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Idle sessions would otherwise keep the cores busy.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.intra_op_num_threads = os.cpu_count()
    return onnxruntime.InferenceSession(path, options)


def onnxruntime_pass(path: str, feed: dict[str, Any]) -> Callable[[], object]:
    session = onnxruntime_session(path)
    inputs = {tensor.name: array for tensor, array in zip(session.get_inputs(), feed.values(), strict=False)}
    return lambda: session.run(None, inputs)


def opencv_pass(prototxt: str, caffemodel: str, feed: dict[str, Any]) -> Callable[[], object]:
    import cv2

    net = cv2.dnn.readNet(caffemodel, prototxt)

    def forward() -> object:
        for name, array in feed.items():
            net.setInput(array, name)
        return net.forward()

    return forward


def main() -> None:
    feed, files = dict(np.load(sys.argv[1])), sys.argv[2:]
    if files[0].endswith(".onnx"):
        passes = {file: onnxruntime_pass(file, feed) for file in files}
    else:
        passes = {files[0]: opencv_pass(files[0], files[1], feed)}
    times: dict[str, list[float]] = {name: [] for name in passes}
    end = time.monotonic() + SECONDS
    while time.monotonic() < end or len(times[files[0]]) < 5:
        for name, forward in passes.items():
            start = time.perf_counter()
            forward()
            times[name].append(time.perf_counter() - start)
    for name, values in times.items():
        print(f"{name}: {statistics.median(values) * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
