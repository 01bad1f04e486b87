"""Functions that make a layer's graph."""

import re
import runpy
import shutil

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import caffe2onnx

NET = """
input: "x" input_shape { dim: 2 dim: 3 }
layer {
  name: "mine" type: "Python" bottom: "x" top: "y"
  python_param { module: "m" layer: "Mine" param_str: "k: 2" }
  my_param { axis: -1 eps: 1e-3 size: 4 size: 0x10 mode: FAST on: true inner { name: "7" } }
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
GAIN = np.array([1, 10, 100], np.float32)


def model(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> g {text}')


def product(_layer=None):
    return model("(float[N, 3] x, float[3] w) => (float[N, 3] y) { y = Mul(x, w) }")


def built_in(layer):
    graph = model("(float[N, 3] x) => (float[N, 3] y) { y = Mul(x, w) }")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(layer.weights[0], "w"))
    return graph


def counted(function):
    def wrapper(layer):
        wrapper.calls.append(layer)
        return function(layer)

    wrapper.calls = []
    return wrapper


@pytest.fixture
def files(tmp_path):
    prototxt, caffemodel = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    prototxt.write_text(NET)
    blob = b"\x2a\x0c" + GAIN.tobytes() + b"\x3a\x03\x0a\x01\x03"
    layer = b"\x0a\x04mine\x3a" + bytes([len(blob)]) + blob
    caffemodel.write_bytes(b"\xa2\x06" + bytes([len(layer)]) + layer)
    return prototxt, caffemodel


def run(converted):
    return onnxruntime.InferenceSession(converted).run(None, {"x": X})[0]


def test_the_function_is_told_everything_once(files):
    function = counted(product)
    assert_allclose(run(caffe2onnx.convert(*files, layer={"Mine": function}, input_shape="B,3", opset=17)), X * GAIN)
    [layer] = function.calls
    assert (layer.name, layer.type, layer.param_str, layer.tops) == ("mine", "Python", "k: 2", ["y"])
    assert (layer.bottoms, layer.phase, layer.opset) == ([("x", "float32", ("B", 3))], "test", 17)
    assert layer.parameters == {
        "python_param": {"module": "m", "layer": "Mine", "param_str": "k: 2"},
        "my_param": {"axis": -1, "eps": 1e-3, "size": [4, 16], "mode": "FAST", "on": True, "inner": {"name": "7"}},
    }
    assert layer.weight_shapes == [(3,)]
    assert_allclose(layer.weights[0], GAIN)


def test_the_graph_may_come_in_any_form(files, tmp_path):
    def saved(layer):
        onnx.save(built_in(layer), tmp_path / "own.onnx")
        return tmp_path / "own.onnx"

    for option in [
        {"mine": saved},
        {"m.Mine": lambda _: product().SerializeToString()},
        {"Python": product()},
        built_in,
    ]:
        assert_allclose(run(caffe2onnx.convert(*files, layer=option)), X * GAIN)
    with pytest.raises(caffe2onnx.Error, match=r'layer "mine".*not NoneType'):
        caffe2onnx.convert(*files, layer=lambda _: None)
    with pytest.raises(caffe2onnx.Error, match=r'layer "mine".*not an ONNX model'):
        caffe2onnx.convert(*files, layer=lambda _: b"nonsense")


def test_every_job_asks_once(files, tmp_path):
    output = tmp_path / "net.onnx"
    for job in [
        lambda layer: caffe2onnx.convert(*files, output, verify=True, layer=layer).nodes == 1,
        lambda layer: caffe2onnx.verify(*files, output, layer=layer).passed,
        lambda layer: caffe2onnx.inspect(*files, layer=layer)["outputs"][0]["shape"] == [2, 3],
        lambda layer: caffe2onnx.Net(*files, layer=layer).forward({"x": X})["y"][1, 2] == 500,
    ]:
        function = counted(built_in)
        assert job({"Mine": function})
        assert len(function.calls) == 1


def test_an_exception_reaches_the_caller_with_the_layer_named(files, tmp_path):
    caffe2onnx.convert(*files, tmp_path / "net.onnx", layer=product)
    for job, more in [
        (caffe2onnx.convert, []),
        (caffe2onnx.Net, []),
        (caffe2onnx.inspect, []),
        (caffe2onnx.verify, [tmp_path / "net.onnx"]),
    ]:
        function = counted(lambda _: 1 / 0)
        with pytest.raises(caffe2onnx.Error, match=r'net.prototxt:4: layer "mine".*ZeroDivisionError') as caught:
            job(*files, *more, layer={"Mine": function})
        assert isinstance(caught.value.__cause__, ZeroDivisionError)
        assert caught.value.__cause__.__traceback__ is not None
        assert len(function.calls) == 1

    def leave(_layer):
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        caffe2onnx.convert(*files, layer=leave)


def test_onnxscripts_local_functions_are_expanded(files):
    onnxscript = pytest.importorskip("onnxscript")
    op = onnxscript.opset18

    @onnxscript.script()
    def leaky(x, slope: float = 0.5):
        return op.LeakyRelu(x, alpha=slope)

    @onnxscript.script()
    def graph(x, w):
        return op.Mul(leaky(leaky(op.Sub(x, 3.0), slope=0.25)), w)

    assert graph.to_model_proto().functions
    wanted = np.where(X < 3, (X - 3) / 8, X - 3) * GAIN
    assert_allclose(run(caffe2onnx.convert(*files, layer={"Mine": graph})), wanted)


def test_the_page_runs(root, tmp_path, monkeypatch):
    pytest.importorskip("onnxscript")
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page = (root / "docs/own-layers.md").read_text(encoding="utf-8")
    (tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), encoding="utf-8")
    names = runpy.run_path(str(tmp_path / "page.py"), run_name="__main__")
    assert names["result"].passed
    stripes = (np.arange(24) // 2 % 2).repeat(20).reshape(1, 1, 24, 20).astype(np.float32)
    assert onnxruntime.InferenceSession("gem.onnx").run(None, {"data": stripes})[0][0, 0] > 0.9
