"""`caffe2onnx.cv`. Names and shapes are OpenCV 4.14's; numbers are Caffe's, or follow from the weights by hand."""

import shutil
import warnings

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffe2onnx
from caffe2onnx import cv

BRANCHES = b"""
input: "x" input_shape { dim: [1, 2, 1, 1] }
layer { name: "halves" type: "Slice" bottom: "x" top: "a" top: "b" }
layer { name: "filter" type: "Convolution" bottom: "a" top: "c" convolution_param { num_output: 1 kernel_size: 1 } }
layer { name: "step" type: "Power" bottom: "c" top: "c" power_param { shift: -10 } }
layer { name: "step" type: "AbsVal" bottom: "c" top: "d" }
layer { name: "step" type: "Power" bottom: "c" top: "c" power_param { scale: 2 } }
layer { name: "gain" type: "Scale" bottom: "b" top: "e" }
layer { name: "end" type: "Silence" bottom: "e" }
"""


@pytest.fixture
def branches():
    net = cv.readNetFromCaffe(BRANCHES)
    net.getLayer("c").blobs = [np.full((1, 1, 1, 1), 3)]
    net.setParam(net.getLayerId("gain"), 0, np.full((1, 1), 0.5))
    net.setInput(np.reshape([1, 8], (1, 2, 1, 1)))
    return net


@pytest.fixture
def loads(monkeypatch):
    """Grows by one for each graph that OpenCV is given."""
    calls, read = [], cv2.dnn.readNetFromONNX
    monkeypatch.setattr(cv2.dnn, "readNetFromONNX", lambda model: calls.append(1) or read(model))
    return calls


def run(net, x, *names):
    net.setInput(x)
    return net.forward(*names)


def test_install_puts_the_loaders_into_opencv(example, ramp, tmp_path, installed):
    text = shutil.copy(example[0], tmp_path / "deploy.prototxt.txt")
    prototxt, weights = (np.fromfile(path, np.uint8) for path in example)
    for net in [
        cv2.dnn.readNetFromCaffe(*example),
        cv2.dnn.readNetFromCaffe(bufferProto=prototxt, bufferModel=bytearray(weights)),
        cv2.dnn.readNet(*example),
        cv2.dnn.readNet(model=str(example[1]), config=str(text)),
        cv2.dnn.readNet("Caffe", weights, prototxt),
    ]:
        assert_allclose(run(net, ramp, "gain").ravel(), [2, 0])
    caffe2onnx.convert(*example, tmp_path / "net.onnx")
    assert isinstance(cv2.dnn.readNet(str(tmp_path / "net.onnx")), cv2.dnn.Net)


def test_layers_have_opencvs_names_and_ids(branches):
    names = branches.getLayerNames()
    assert names == ("halves", "c", "step", "step_1", "step_2", "gain", "end")
    assert [branches.getLayerId(name) for name in ("halves", "c", "filter", "x")] == [1, 2, 2, -1]
    assert (branches.getLayer(4).type, branches.getLayersCount("Power")) == ("AbsVal", 2)
    assert [branches.getLayer(0).outputNameToIndex(name) for name in ("x", "im_info")] == [0, -1]
    ids = branches.getUnconnectedOutLayers()
    assert_array_equal(ids, np.int32([4, 5, 7]), strict=True)
    assert [names[i - 1] for i in ids] == [names[i[0] - 1] for i in ids] == ["step_1", "step_2", "end"]
    assert branches.getUnconnectedOutLayersNames() == ("step_1", "step_2", "end")


def test_a_name_gives_that_layers_own_result(branches):
    results = branches.forward(["step_2", "c", "step", "step_1", "halves", "c"])
    assert [array.item() for array in results] == [-14, 3, -7, 7, 1, 3]
    assert branches.forward().item() == branches.forward(outputName="gain").item() == 4
    assert [array.item() for array in branches.forward(None, "halves")] == [1, 8]
    assert [[array.item() for array in tops] for tops in branches.forwardAndRetrieve(["halves", "c"])] == [[1, 8], [3]]


def test_weights_are_copies_and_can_be_replaced_at_any_time(branches):
    assert [blob.shape for blob in branches.getLayer("c").blobs] == [(1, 1, 1, 1), (1, 1)]
    branches.getParam("c")[...] = 0
    assert branches.forward("c").item() == 3
    branches.setParam("c", 1, np.float32([[2]]))
    assert branches.forward("c").item() == 5
    branches.getLayer("c").blobs = [branches.getParam("c") * 2]
    assert branches.forward("c").item() == 6


def test_set_input_copies_and_applies_mean_and_scale(branches):
    x = np.float32([4, 8]).reshape(1, 2, 1, 1)
    for mean, wanted in [((2, 4), [1, 2]), (2, [1, 4])]:
        given = x.copy()
        branches.setInput(given, "x", 0.5, mean)
        assert_array_equal(given, x)
        given[...] = 0
        assert [array.item() for array in branches.forward(None, "halves")] == wanted


def test_a_detector_keeps_its_fixed_graph_and_gets_one_more_for_all_other_sizes(case, loads):
    recorded = case("forks/detection-output-00")
    net = cv.readNetFromCaffe(*recorded.files)
    x = recorded.arrays("inputs")["x"]
    for batch in (1, 2, 3, 1, 5):
        assert run(net, x[:1].repeat(batch, axis=0))[0, 0, :, 0].max() == batch - 1
    assert len(loads) == 2


def test_sizes_that_cost_nothing_share_the_first_graph(example, loads):
    net = cv.readNetFromCaffe(*example)
    for height, width in [(16, 16), (16, 16), (5, 16), (9, 3), (16, 16), (40, 7)]:
        x = np.arange(height).repeat(width).reshape(1, 1, height, width)
        assert_allclose(run(net, x, "conv")[0, 0], np.full((height - 2, width - 2), 8))
    assert run(net, np.zeros((3, 1, 4, 4)), "conv").shape == (3, 2, 2, 2)
    assert len(loads) == 1


def test_a_size_that_the_weights_rule_out_is_an_error():
    net = cv.readNetFromCaffe(b"""
        input: "x" input_shape { dim: [1, 1, 2, 3] }
        layer { name: "sum" type: "InnerProduct" bottom: "x" top: "sum" inner_product_param { num_output: 1 } }""")
    net.getLayer("sum").blobs = [np.ones((1, 6))]
    for shape in [(1, 1, 2, 3), (1, 1, 3, 2), (4, 1, 1, 6), (2, 3, 2)]:
        assert_array_equal(run(net, np.ones(shape)), np.full((shape[0], 1), 6))
    for shape in [(1, 1, 4, 3), (2, 1, 1, 3)]:
        with pytest.raises(cv2.error, match="sum"):
            run(net, np.ones(shape))


def test_detections_are_caffes_with_each_images_best_first(case):
    recorded = case("forks/detection-output-00")
    rows = run(cv.readNetFromCaffe(*recorded.files), recorded.arrays("inputs")["x"])[0, 0]
    wanted = sorted(recorded.arrays("expected")["detection_out"][0, 0].tolist(), key=lambda row: (row[0], -row[2]))
    assert len({row[1] for row in wanted}) > 1
    assert_allclose(rows[: len(wanted)], wanted, atol=1e-4)
    assert not rows[len(wanted) :].any()


def test_the_files_may_go_once_they_are_loaded(example, ramp, tmp_path):
    text = tmp_path / "net.prototxt"
    shutil.copy(example[0], text)
    weights = bytearray(example[1].read_bytes())
    net = cv.readNetFromCaffe(text, weights)
    text.unlink()
    weights.clear()
    assert_allclose(run(net, ramp, "gain").ravel(), [2, 0])


def test_settings_reach_opencv_and_leave_the_numbers_alone(branches, monkeypatch):
    settings, read = [], cv2.dnn.readNetFromONNX

    class Spy:
        def __init__(self, model):
            self.net = read(model)

        def __getattr__(self, method):
            settings.append(method)
            return getattr(self.net, method)

    branches.forward()
    monkeypatch.setattr(cv2.dnn, "readNetFromONNX", Spy)
    for _ in range(2):
        branches.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
        branches.setPreferableTarget(cv2.dnn.DNN_TARGET_CPU)
        branches.enableFusion(False)
        assert branches.forward().item() == 4
    assert [name for name in settings if name.startswith("setPref")] == ["setPreferableBackend", "setPreferableTarget"]
    ticks, layers = branches.getPerfProfile()
    assert ticks > 0 and layers.shape == (7,)


def test_shapes_and_costs_follow_the_input(example):
    net = cv.readNetFromCaffe(*example)
    conv = net.getLayerId("conv")
    _, bottoms, tops = net.getLayersShapes((1, 1, 5, 6))
    assert (bottoms[conv][0].tolist(), tops[conv][0].tolist()) == ([1, 1, 5, 6], [1, 2, 3, 4])
    assert net.getFLOPS(conv, (1, 1, 5, 6)) == 24 * (2 * 9 + 1) < net.getFLOPS([(1, 1, 5, 6)])
    assert net.getMemoryConsumption(conv, (1, 1, 5, 6))[1] == 24 * 4


def test_failures_are_opencvs_errors_and_ours(example, ramp, tmp_path):
    net = cv.readNetFromCaffe(*example)
    unweighted = cv.readNetFromCaffe(example[0])
    for fail, words in [
        (lambda: cv.readNetFromCaffe(example[0], tmp_path / "gone"), "gone"),
        (lambda: cv.readNet(example[1]), "needs its prototxt"),
        (net.forward, "setInput"),
        (lambda: net.setInput(ramp, "date"), "did you mean 'data'"),
        (lambda: net.setInput(None), "empty"),
        (lambda: run(net, ramp, "porb"), "did you mean 'prob'"),
        (lambda: net.getParam("conv", 7), "no blob 7"),
        (lambda: net.setParam("conv", 0, np.ones(5)), r"\[5\]"),
        (lambda: run(unweighted, ramp), "conv"),
    ]:
        with pytest.raises(cv2.error, match=words) as caught:
            fail()
        assert isinstance(caught.value, caffe2onnx.Error) and caught.value.msg == str(caught.value)
    assert_allclose(run(net, ramp, "gain").ravel(), [2, 0])


def test_an_input_that_is_too_small_fails_on_a_shared_graph_too(example):
    net = cv.readNetFromCaffe(*example)
    for size in (8, 9):
        run(net, np.zeros((1, 1, size, size)))
    with pytest.raises(cv2.error, match="conv"):
        run(net, np.zeros((1, 1, 2, 2)))


def test_a_note_is_issued_once_for_the_callers_line():
    net = cv.readNetFromCaffe(b"""
        layer { name: "in" type: "MemoryData" top: "x" top: "label" transform_param { scale: 0.5 }
            memory_data_param { batch_size: 1 channels: 1 height: 2 width: 2 } }
        layer { name: "y" type: "ReLU" bottom: "x" top: "y" }""")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in (2, 3):
            run(net, np.ones((1, 1, size, size)))
    assert [(note.category, note.filename) for note in caught] == [(caffe2onnx.Note, __file__)]


def test_a_list_feeds_an_input_of_one_axis_or_of_one_row():
    net = cv.readNetFromCaffe(b"""
        input: "x" input_shape { dim: [1, 2] } input: "gains" input_shape { dim: 2 }
        layer { name: "y" type: "Scale" bottom: "x" bottom: "gains" top: "y" }""")
    net.setInput([1, 2])
    net.setInput([10, 100], "gains")
    assert_array_equal(net.forward(), [[10, 200]])
