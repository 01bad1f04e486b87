"""Keywords reach the library as they are, and its errors come back as Python's."""

import errno
import pickle
import typing

import numpy as np
import onnx
import pytest

import caffe2onnx
from caffe2onnx import _native, _options


def operators(model):
    return [node.op_type for node in onnx.load_from_string(model).graph.node]


def test_the_typed_options_are_the_declared_ones():
    declared = dict(_native.keywords())
    assert list(caffe2onnx.Options.__annotations__) == list(declared)
    for keyword, choices in declared.items():
        if choices:
            hint = eval(caffe2onnx.Options.__annotations__[keyword].__forward_arg__, vars(_options))
            assert list(typing.get_args(hint)) == choices


def test_an_empty_list_of_passes_runs_none(example):
    assert "Mul" in operators(caffe2onnx.convert(*example, passes=[]))
    assert "Mul" not in operators(caffe2onnx.convert(*example, passes=None))


def test_names_in_lists_and_mappings_are_taken_whole(example, tmp_path):
    prototxt = tmp_path / "net.prototxt"
    prototxt.write_text("""input: "x=y" layer { name: "n" type: "A=B" bottom: "x=y" top: "a,b" }""")
    options = {"input_shape": {"x=y": np.array([2, 3])}, "alias": {"A=B": "ReLU"}, "outputs": ["a,b"]}
    summary = caffe2onnx.convert(prototxt, example[1], tmp_path / "net.onnx", **options)
    assert summary.outputs == [("a,b", "float32", (2, 3))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"no_optimize": True, "passes": ["default"]}, "no_optimize=True contradicts passes"),
        ({"tolerance": 0.1}, "add verify=True"),
        ({"opset": 3}, "^opset: "),
        ({"opset": True}, "^opset: "),
        ({"fp16": "no"}, "^fp16.* switch"),
        ({"phase": "deploy"}, "none of test, train"),
        ({"input_shape": (1, 0)}, r'input_shape={"data": \("N", 3'),
    ],
)
def test_bad_options_are_usage_errors(example, options, message):
    with pytest.raises(caffe2onnx.UsageError, match=message):
        caffe2onnx.convert(*example, **options)


def test_a_tolerance_needs_verification(example, tmp_path):
    caffe2onnx.convert(*example, tmp_path / "a.onnx")
    assert caffe2onnx.verify(*example, tmp_path / "a.onnx", tolerance=0.1)
    with pytest.raises(caffe2onnx.UsageError):
        caffe2onnx.rewrite(tmp_path / "a.onnx", tmp_path / "b.onnx", tolerance=0.1)


def test_a_missing_file_is_what_python_would_raise_and_pickles(example, tmp_path):
    missing = tmp_path / "no --mean 3"
    with pytest.raises(FileNotFoundError) as raised:
        caffe2onnx.convert(example[0], missing)
    for error in raised.value, pickle.loads(pickle.dumps(raised.value)):
        assert isinstance(error, caffe2onnx.Error) and isinstance(error, FileNotFoundError)
        assert (error.errno, error.filename, error.problems[0].remedy) == (errno.ENOENT, str(missing), "check the path")
        assert str(error).startswith(f"{missing}: cannot read")
    with pytest.raises(FileNotFoundError):
        caffe2onnx.convert(*example, missing / "out.onnx")


def test_advice_can_be_pasted(example, tmp_path):
    prototxt = tmp_path / "net.prototxt"
    prototxt.write_text("""input: "x" layer { name: "--rgb" type: "ReLU" bottom: "x" top: "y" }""")
    with pytest.raises(caffe2onnx.Error) as raised:
        caffe2onnx.convert(prototxt, example[1])
    remedy = pickle.loads(pickle.dumps(raised.value)).problems[0].remedy
    options = eval(f"dict({remedy.removeprefix('pass ')})", {"HEIGHT": 4, "WIDTH": 5})
    assert caffe2onnx.convert(prototxt, example[1], tmp_path / "a.onnx", **options).inputs[0].shape == (1, 3, 4, 5)


def test_notes_are_spelt_as_keywords(example, tmp_path):
    prototxt = tmp_path / "net.prototxt"
    prototxt.write_text("""
        layer { type: "Data" top: "x" transform_param { mean_value: [1, 2, 3] scale: 0.5 } }
        layer { type: "ReLU" bottom: "x" top: "y" }""")
    with pytest.warns(caffe2onnx.Note, match=r"mean=\[1, 2, 3\], scale=0.5"):
        caffe2onnx.convert(prototxt, example[1], input_shape=(1, 3, 2, 2))
