"""The manual's NumPy finishes what `no_nms` leaves."""

import re

import onnxruntime
import pytest
from numpy.testing import assert_allclose
from test_docs import run_blocks

import caffe2onnx


def test_the_manuals_suppression_gives_caffes_rows(case, root):
    recorded = case("forks/detection-output-00")
    text = recorded.files[0].read_text()
    fields = ["confidence_threshold", "nms_threshold", "top_k", "keep_top_k"]
    confidence, overlap, top_k, keep_top_k = (re.search(rf"\b{field}: *([\d.]+)", text)[1] for field in fields)
    detections = run_blocks(root / "docs/options.md", "Detectors without suppression")["detections"]

    with pytest.warns(caffe2onnx.Note, match=f"left for the caller.*{overlap}"):
        session = onnxruntime.InferenceSession(caffe2onnx.convert(*recorded.files, no_nms=True))
    boxes, scores = session.run(["detection_out_boxes", "detection_out_scores"], recorded.arrays("inputs"))
    rows = recorded.arrays("expected")["detection_out"][0, 0]
    assert len(rows) > 1
    for image in range(len(boxes)):
        wanted = sorted(rows[rows[:, 0] == image, 1:].tolist(), key=lambda row: -row[1])
        got = detections(boxes[image], scores[image], float(confidence), float(overlap), int(top_k), int(keep_top_k))
        assert_allclose(got, wanted, atol=1e-4)
