"""OpenCV 5 ignores a model's declared shape, so a model must be right at another size, or fail."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import caffe2onnx

INPUT = b'input: "x" input_shape { dim: [1, 1, 4, 4] }'
POOLING = b'layer { name: "p" type: "Pooling" bottom: "x" top: "y" pooling_param { kernel_size: 2 stride: 2 } }'
ROWS = b'layer { name: "r" type: "Reshape" bottom: "x" top: "y" reshape_param { shape { dim: [0, -1, 0] } } }'


def on_opencv(layers, x, folder):
    caffe2onnx.convert(INPUT + layers, b"", folder / "net.onnx")
    net = cv2.dnn.readNetFromONNX(str(folder / "net.onnx"))
    net.setInput(x.astype(np.float32))
    return net.forward()


def test_pooling_rounds_up_at_any_size(tmp_path):
    y = on_opencv(POOLING, np.arange(9).reshape(1, 1, 3, 3), tmp_path)
    assert_array_equal(y, [[[[4, 5], [7, 8]]]])


def test_a_model_that_holds_its_sizes_fails_at_another_of_the_same_area(tmp_path):
    assert on_opencv(ROWS, np.zeros((1, 1, 4, 4)), tmp_path).shape == (1, 4, 4)
    with pytest.raises(cv2.error):
        on_opencv(ROWS, np.zeros((1, 1, 2, 8)), tmp_path)


def test_priors_are_not_given_for_another_size(tmp_path):
    priors = b'layer { name: "p" type: "PriorBox" bottom: "x" bottom: "x" top: "y" prior_box_param { min_size: 1 } }'
    assert on_opencv(priors, np.zeros((1, 1, 4, 4)), tmp_path).shape == (1, 2, 64)
    with pytest.raises(cv2.error):
        on_opencv(priors, np.zeros((1, 1, 5, 4)), tmp_path)
