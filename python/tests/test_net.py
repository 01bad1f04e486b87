import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import caffe2onnx


def test_forward_equals_caffe_on_several_threads(case):
    recorded = case("layers/wiring-01")
    net = caffe2onnx.Net(*recorded.files)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda run: net.forward(**recorded.arrays("inputs", run)), [0, 1] * 4))
    for run, result in zip([0, 1] * 4, results, strict=True):
        assert_allclose(result["y"], recorded.arrays("expected", run)["y"], atol=1e-4)


def test_layers_blobs_and_params_go_by_name(example):
    net = caffe2onnx.Net(*example)
    assert [(layer.name, layer.type) for layer in net.layers[:2]] == [("data", "Input"), ("conv", "Convolution")]
    assert (net.inputs, net.outputs, net.blobs["conv"]) == (["data"], ["prob"], (1, 2, 14, 14))
    assert [blob.shape for blob in net.params["score"]] == [(2, 2), (2,)]
    assert list(net.params) == ["conv", "gain", "score"]
    with pytest.raises(KeyError, match="did you mean 'conv'"):
        net.params["conv1"]
    with pytest.raises(caffe2onnx.Error, match='did you mean "prob"'):
        net.forward(data=np.zeros((1, 1, 3, 3)), blobs=["porb"])


def test_weights_can_be_replaced_or_changed_in_place(example, ramp):
    net = caffe2onnx.Net(*example)

    def first():
        return net.forward({"data": ramp}, blobs=["conv"])["conv"].ravel()[0]

    assert first() == 2
    net.params["gain"][0] = [1, 1]
    assert first() == 8
    net.params["gain"][0] *= 2
    assert first() == 16
    view = net.params["gain"][0][:1]
    assert first() == 16
    view[...] = 3
    assert first() == 24
    with pytest.raises(caffe2onnx.Error, match=r"\[2\]"):
        net.params["gain"][0] = np.zeros(3)


def test_edits_are_saved_and_converted(example, ramp, tmp_path):
    net = caffe2onnx.Net(*example, input_shape=ramp.shape, outputs="score")
    net.params["score"][1][...] = [10, 20]
    net.save(tmp_path / "new.caffemodel")
    net.convert(tmp_path / "new.onnx")
    reopened = caffe2onnx.Net(example[0], tmp_path / "new.caffemodel")
    assert_allclose(reopened.forward(data=ramp, blobs=["score"])["score"], [[14, 16]])
    session = onnxruntime.InferenceSession(tmp_path / "new.onnx")
    assert_allclose(session.run(None, {"data": ramp.astype("f")})[0], [[14, 16]])


def test_layers_that_share_a_blob_have_one_array(tmp_path):
    layer = """layer {{ name: "{0}" type: "Scale" bottom: "{1}" top: "{0}" param {{ name: "w" }} }}"""
    prototxt = 'input: "x" input_shape { dim: [1, 2] }' + layer.format("a", "x") + layer.format("b", "a")
    net = caffe2onnx.Net(prototxt.encode(), b"", set_weight={"a:0": [1, 2]})
    seen = net.params["b"][0]
    net.params["a"][0][...] = [3, 4]
    assert_allclose(seen, [3, 4])
    assert_allclose(net.forward(x=[[1, 1]])["b"], [[9, 16]])
    net.params["a"][0] = [5, 6]
    assert_allclose(net.params["b"][0], [5, 6])
    net.params["b"][0] *= 2
    assert_allclose(net.forward(x=[[1, 1]])["b"], [[100, 144]])


def test_an_edit_counts_through_any_alias_of_the_memory(example, ramp):
    net = caffe2onnx.Net(*example)
    alias = np.ctypeslib.as_array(ctypes.cast(net.params["gain"][0].ctypes.data, ctypes.POINTER(ctypes.c_float)), [2])
    net.forward(data=ramp)
    alias[0] = 1
    assert net.forward(data=ramp, blobs=["conv"])["conv"].ravel()[0] == 8


@pytest.mark.parametrize("buffer", [bytes, bytearray, memoryview, lambda data: np.frombuffer(data, np.uint8)])
def test_files_can_be_given_as_bytes(example, ramp, tmp_path, buffer):
    contents = [buffer(path.read_bytes()) for path in example]
    from_bytes, from_paths = (onnx.load_from_string(caffe2onnx.convert(*files)) for files in (contents, example))
    assert from_bytes.graph == from_paths.graph
    net = caffe2onnx.Net(*contents)
    assert net.forward(data=ramp, blobs=["conv"])["conv"].ravel()[0] == 2
    net.save(tmp_path / "copy.caffemodel")
    assert (tmp_path / "copy.caffemodel").read_bytes() == example[1].read_bytes()
    with pytest.raises(caffe2onnx.InvalidError, match="<prototxt>"):
        caffe2onnx.Net(*reversed(contents))
