import pytest
from onnx import TensorProto, helper, save

import caffe2onnx


def test_a_panic_of_the_engine_is_an_error_and_prints_nothing(tmp_path, capfd):
    nodes = [
        helper.make_node("Cast", ["x"], ["whole"], to=TensorProto.INT64),
        helper.make_node("Div", ["whole", "zero"], ["quotient"]),
        helper.make_node("Cast", ["quotient"], ["y"], to=TensorProto.FLOAT),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], [helper.make_tensor("zero", TensorProto.INT64, [1], [0])])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), tmp_path / "in.onnx")
    with pytest.raises(caffe2onnx.Error, match="cannot run the Div") as caught:
        caffe2onnx.rewrite(tmp_path / "in.onnx", tmp_path / "out.onnx", verify=True)
    assert "attempt to" not in str(caught.value)
    assert capfd.readouterr().err == ""
