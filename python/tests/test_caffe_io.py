"""`caffe2onnx.caffe.io` and `Classifier`."""

import shutil

import cv2
import numpy as np
import pytest
from google.protobuf import text_format
from numpy.testing import assert_allclose, assert_array_equal
from test_docs import run_blocks

import caffe2onnx
import caffe2onnx.caffe as caffe
from caffe2onnx.caffe.proto import caffe_pb2

ROW = np.float32([0, 8, 2, 4, 1, 6]).reshape(1, 6, 1)


# What Caffe 1.0 gives with scikit-image 0.15.
@pytest.mark.parametrize(
    ("channels", "width", "order", "wanted"),
    [
        (1, 8, 1, [1.0, 5.0, 5.75, 2.25, 3.75, 2.125, 2.875, 5.375]),
        (3, 2, 1, [4.338, 3.0341]),
        (1, 4, 0, [0.0054, 2.0027, 3.9983, 5.9966]),
        (1, 8, 3, [0.3301, 5.3223, 6.4238, 1.9014, 3.9346, 1.7588, 2.7285, 5.7988]),
        (2, 4, 1, [0.0, 4.0, 3.0, 6.0]),
    ],
)
def test_resizing_equals_pycaffes(channels, width, order, wanted):
    resized = caffe.io.resize_image(np.tile(ROW, (2, 1, channels)), (2, width), order)
    assert resized.dtype == np.float32
    assert_allclose(resized[0, :, 0], wanted, atol=1e-4)


def test_pictures_load_as_rgb_or_grey(tmp_path):
    path = tmp_path / "图.png"
    path.write_bytes(cv2.imencode(".png", np.uint16([[[0, 13107, 65535, 9]]]))[1])
    assert_allclose(caffe.io.load_image(path), [[[1, 0.2, 0]]])
    assert_allclose(caffe.io.load_image(str(path), color=False), [[[0.2125 + 0.2 * 0.7154]]], rtol=1e-6)


def test_a_picture_that_is_cut_off_is_refused(tmp_path):
    whole = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))[1]
    (tmp_path / "half.jpg").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(OSError, match="cut off"):
        caffe.io.load_image(tmp_path / "half.jpg")


def test_the_transformer_and_its_inverse():
    transformer = caffe.io.Transformer({"data": (1, 3, 2, 2)})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_channel_swap("data", (2, 1, 0))
    transformer.set_raw_scale("data", 10)
    transformer.set_mean("data", np.array([1, 2, 3]))
    transformer.set_input_scale("data", 0.5)
    picture = np.tile(np.float32([1, 2, 3]), (2, 2, 1))
    values = transformer.preprocess("data", picture)
    assert_array_equal(values[:, 0, 0], [14.5, 9, 3.5])
    assert_array_equal(transformer.deprocess("data", values), picture)
    with pytest.raises(ValueError, match="one value for each channel"):
        transformer.set_mean("data", np.zeros((3, 4, 4)))


def test_the_classifier_averages_ten_crops():
    layers = b"""input: "x" input_shape { dim: [3, 1, 1, 1] } layer { type: "Flatten" bottom: "x" top: "y" }"""
    picture = np.arange(9.0).reshape(3, 3, 1) ** 2
    net = caffe.Classifier(layers, b"", image_dims=(3, 3), raw_scale=2)
    assert_allclose(net.predict([picture, picture]), [[2 * (0 + 4 + 36 + 64 + 16) / 5]] * 2)
    assert_allclose(net.predict([picture], oversample=False), [[2 * 16]])


def test_messages_are_caffes(tmp_path):
    mean = np.arange(12.0).reshape(1, 3, 2, 2)
    path = tmp_path / "mean.binaryproto"
    path.write_bytes(caffe.io.array_to_blobproto(mean).SerializeToString())
    assert_array_equal(caffe2onnx.read_mean(path), mean[0])
    assert_array_equal(caffe.io.blobproto_to_array(caffe_pb2.BlobProto.FromString(path.read_bytes())), mean)
    assert np.array(caffe_pb2.BlobProto.FromString(path.read_bytes()).data).dtype == np.float64
    assert_array_equal(caffe.io.blobprotovector_str_to_arraylist(caffe.io.arraylist_to_blobprotovector_str(mean)), mean)
    pixels = mean[0].astype(np.uint8)
    assert_array_equal(caffe.io.datum_to_array(caffe.io.array_to_datum(pixels, 3)), pixels)
    labels = text_format.Merge('item { label: 1 display_name: "cat" }', caffe_pb2.LabelMap())
    assert labels.item[0].display_name == "cat"


def test_the_guide_runs(example, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(example[0], "deploy.prototxt")
    shutil.copy(example[1], "net.caffemodel")
    cv2.imwrite("photo.jpg", np.tile(np.uint8([[0], [0], [255], [255]]), (4, 16)))
    names = run_blocks(root / "docs/migrating.md", "From pycaffe")
    assert names["prob"][0, 0] > 0.9
    assert names["features"].shape == (1, 2, 14, 14)
