"""`caffe2onnx.caffe.Net`. The numbers follow from the layers' formulas, and the names are Caffe 1.0's."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffe2onnx
import caffe2onnx.caffe as caffe

# a = relu(w x), b = a + 1, c = a b
BRANCHES = b"""
input: "x" input_shape { dim: [2, 2] }
layer { name: "gain" type: "Scale" bottom: "x" top: "a" }
layer { name: "relu" type: "ReLU" bottom: "a" top: "a" }
layer { name: "shift" type: "Power" bottom: "a" top: "b" power_param { shift: 1 } }
layer { name: "product" type: "Eltwise" bottom: "a" bottom: "b" top: "c" eltwise_param { operation: PROD } }
"""
X = np.float32([[1, -1], [2, 1]])


@pytest.fixture
def net():
    net = caffe.Net(BRANCHES, caffe.TEST)
    net.params["gain"][0].data[...] = [2, 3]
    net.blobs["x"].data[...] = X
    return net


def test_every_blob_equals_caffes(case):
    recorded = case("layers/wiring-01")
    net = caffe.Net(*map(str, recorded.files), caffe.TEST)
    for run in 0, 1:
        for name, values in recorded.arrays("inputs", run).items():
            net.blobs[name].reshape(*values.shape)
            net.blobs[name].data[...] = values
        net.forward()
        for name, wanted in recorded.arrays("expected", run).items():
            assert_allclose(net.blobs[name].data, wanted, atol=1e-4)


def test_layers_and_blobs_are_listed_with_caffes_splits(net):
    assert net._layer_names == ["input", "gain", "relu", "a_relu_0_split", "shift", "product"]
    assert list(net.blobs) == ["x", "a", "a_relu_0_split_0", "a_relu_0_split_1", "b", "c"]
    assert net.bottom_names["product"] == ["a_relu_0_split_1", "b"]
    assert (net.inputs, net.outputs, list(net.params), net.layers[3].type) == (["x"], ["c"], ["gain"], "Split")
    blob = net.blobs["c"]
    assert (blob.shape, blob.num, blob.channels, blob.height, blob.count) == ((2, 2), 2, 2, 1, 4)


def test_arrays_are_the_nets_memory(net):
    b = net.blobs["b"].data
    c = net.forward()["c"]
    assert_array_equal(c, [[6, 0], [20, 12]])
    net.forward(x=np.zeros((2, 2)))
    assert_array_equal(b, 1)
    assert_array_equal(c, 0)


def test_a_blob_that_is_read_late_has_the_values_of_its_pass(net, tmp_path):
    net.forward()
    net.blobs["x"].data[...] = 9
    net.params["gain"][0].data[...] = 9
    assert_array_equal(net.blobs["b"].data, [[3, 1], [5, 4]])
    net.save(tmp_path / "net.caffemodel")
    assert_array_equal(net.blobs["a_relu_0_split_1"].data, [[2, 0], [4, 3]])


@pytest.mark.filterwarnings("error")
def test_start_and_end_stop_inside_in_place_layers(net):
    assert_array_equal(net.forward(end="gain")["a"], [[2, -3], [4, 3]])
    assert_array_equal(net.blobs["c"].data, 0)
    net.blobs["a"].data[1] = [-5, 5]
    assert_array_equal(net.forward(start="relu", end="relu")["a"], [[2, 0], [0, 5]])
    net.blobs["a"].data[0, 0] = -2
    assert_array_equal(net.forward(start="a_relu_0_split")["c"], [[2, 0], [0, 30]])
    with pytest.raises(ValueError, match="did you mean 'relu'"):
        net.forward(end="rellu")


def test_a_start_reads_blobs_that_the_last_pass_deferred(net):
    net.forward()
    net.blobs["b"].data[...] = 10
    assert_array_equal(net.forward(start="product")["c"], [[20, 0], [40, 30]])


def test_an_end_comes_before_a_write_through_shared_memory():
    layers = b"""input: "x" input_shape { dim: [1, 2] }
        layer { name: "negate" type: "Power" bottom: "x" top: "a" power_param { scale: -1 } }
        layer { name: "flat" type: "Flatten" bottom: "a" top: "f" }
        layer { name: "relu" type: "ReLU" bottom: "f" top: "f" }"""
    net = caffe.Net(layers, caffe.TEST)
    assert_array_equal(net.forward(x=[[1, -1]], end="negate")["a"], [[-1, 1]])
    assert_array_equal(net.forward(blobs=["a"])["a"], [[0, 1]])


def test_layers_that_overwrite_the_input_run_one_by_one():
    layer = """layer {{ name: "{}" type: "Power" bottom: "x" top: "x" power_param {{ shift: {} }} }}"""
    layers = 'input: "x" input_shape { dim: 1 }' + layer.format("one", 1) + layer.format("ten", 10)
    net = caffe.Net(layers.encode(), caffe.TEST)
    assert [net.forward(start=name, end=name)["x"].item() for name in ("input", "ten", "one", "ten")] == [0, 10, 11, 21]


def test_reshaping_and_batches(net):
    net.blobs["x"].reshape(3, 2)
    assert net.blobs["c"].shape == (2, 2)
    net.reshape()
    assert net.blobs["c"].shape == (3, 2)
    results = net.forward_all(x=np.tile(X, (2, 1)), blobs=["b"])
    assert_array_equal(results["c"], [[6, 0], [20, 12]] * 2)
    assert results["b"].shape == (4, 2)
    with pytest.raises(ValueError, match="reshape"):
        net.forward(x=X)
    net.blobs["x"].reshape(0, 2)
    assert net.forward()["c"].shape == (0, 2)


def test_weights_are_saved_and_copied(net, tmp_path):
    path = tmp_path / "net.caffemodel"
    net.save(path)
    untouched = caffe.Net(BRANCHES, caffe.TEST)
    looked_at = caffe.Net(BRANCHES, caffe.TEST)
    view = looked_at.params["gain"][0].data
    assert_array_equal(view, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        untouched.copy_from(path)
        looked_at.copy_from(str(path))
        for other in untouched, looked_at, caffe.Net(BRANCHES, weights=path, phase=caffe.TEST):
            assert_array_equal(other.forward(x=X)["c"], [[6, 0], [20, 12]])
    assert_array_equal(view, [2, 3])


def test_weights_of_another_shape_are_refused(net, tmp_path):
    net.save(tmp_path / "net.caffemodel")
    wider = BRANCHES.replace(b"[2, 2]", b"[2, 3]")
    with pytest.raises(caffe2onnx.InvalidError, match="gain"):
        caffe.Net(wider, tmp_path / "net.caffemodel", caffe.TEST).forward()
    with pytest.raises(caffe2onnx.InvalidError, match="gain"):
        caffe.Net(wider, b"", caffe.TEST).copy_from(tmp_path / "net.caffemodel")


def test_weights_that_nobody_set_come_from_fillers_with_a_warning():
    layers = b"""input: "x" input_shape { dim: [1, 100] }
        layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y"
                inner_product_param { num_output: 200 weight_filler { type: "gaussian" std: 3 } } }
        layer { name: "slope" type: "PReLU" bottom: "y" top: "y" }"""
    caffe.set_random_seed(1)
    net = caffe.Net(layers, caffe.TEST)
    with pytest.warns(caffe2onnx.Note, match='"fc", "slope"') as notes:
        net.forward()
    assert notes[0].filename == __file__
    assert_allclose(net.params["fc"][0].data.std(), 3, rtol=0.05)
    assert_array_equal(net.params["slope"][0].data, 0.25)


def test_detections_have_caffes_rows_alone(case):
    recorded = case("forks/detection-output-00")
    net = caffe.Net(*recorded.files, caffe.TEST)
    found = net.forward(**recorded.arrays("inputs"))["detection_out"]
    assert_allclose(found, recorded.arrays("expected")["detection_out"], atol=1e-4)


def test_data_layers_are_filled_by_the_script():
    layers = b"""
        layer { name: "feed" type: "MemoryData" top: "x" top: "label"
                memory_data_param { batch_size: 1 channels: 1 height: 1 width: 1 } }
        layer { name: "twice" type: "Power" bottom: "x" top: "y" power_param { scale: 2 } }
        layer { name: "loss" type: "EuclideanLoss" bottom: "y" bottom: "label" top: "loss" }"""
    net = caffe.Net(layers, caffe.TEST)
    with pytest.raises(caffe2onnx.UnsupportedError, match="MemoryData layers are not run"):
        net.forward()
    net.set_input_arrays(np.float32([1, 2]).reshape(2, 1, 1, 1), np.zeros(2, np.float32))
    with pytest.warns(caffe2onnx.Note, match="NaN"):
        assert [net.forward(blobs=["loss"])["y"].item() for _ in range(3)] == [2, 4, 2]
    assert np.isnan(net.blobs["loss"].data)


def test_a_missing_file_is_pycaffes_error_too(tmp_path):
    with pytest.raises(RuntimeError) as raised:
        caffe.Net(BRANCHES, tmp_path / "none", caffe.TEST)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), FileNotFoundError)


def test_training_is_refused(net):
    for call in net.backward, lambda: net.blobs["x"].diff, lambda: caffe.SGDSolver("solver.prototxt"):
        with pytest.raises(caffe2onnx.UnsupportedError, match="does not train"):
            call()


def test_install_makes_it_caffe_and_imports_no_extra():
    script = """import sys, caffe2onnx.caffe; caffe2onnx.caffe.install()
import caffe.io; from caffe.proto import caffe_pb2; from caffe import layers
assert caffe.Net is caffe2onnx.caffe.Net and not {"cv2", "google.protobuf"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
