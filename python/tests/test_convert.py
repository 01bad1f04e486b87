import os
import subprocess
import sysconfig
import threading

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import caffe2onnx


def run(model, feed):
    session = onnxruntime.InferenceSession(model)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


@pytest.mark.parametrize(
    "name", ["layers/convolution-00", "layers/pooling-00", "forks/interp-01", "forks/normalize-00"]
)
def test_bytes_equal_caffe_on_both_engines_at_every_size(case, name):
    net = case(name)
    model = caffe2onnx.convert(*net.files, input_shape=("N", net.arrays("inputs")["x"].shape[1], "H", "W"))
    onnx.checker.check_model(model, full_check=True)
    opencv = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
    for size in (0, 1):
        ((output, wanted),) = net.arrays("expected", size).items()
        assert_allclose(run(model, net.arrays("inputs", size))[output], wanted, atol=1e-4)
        opencv.setInput(net.arrays("inputs", size)["x"])
        assert_allclose(opencv.forward(), wanted, atol=1e-4)


def test_a_file_has_the_same_bytes_and_a_summary(example, tmp_path):
    path = tmp_path / "模型 1.onnx"
    summary = caffe2onnx.convert(*example, path, opset=17, outputs=["pool", "prob"], fp16=False)
    assert path.read_bytes() == caffe2onnx.convert(*map(str, example), opset=17, outputs="pool,prob")
    assert (summary.opset, summary.bytes) == (17, path.stat().st_size)
    assert summary.outputs[0] == ("pool", "float32", (1, 2, 1, 1))


def test_arrays_serve_as_mean_and_weights(example, ramp):
    options = {"input_shape": {"data": ramp.shape}, "outputs": "conv", "input_type": "uint8", "scale": 0.5}
    model = caffe2onnx.convert(*example, mean=ramp[0] * -2.0, set_weight={"gain:0": [1, 0]}, **options)
    assert_allclose(run(model, {"data": ramp.astype(np.uint8)})["conv"].ravel(), [8 * 3 * 0.5, 0])


def test_errors_carry_the_commands_message(case, tmp_path):
    files = case("refusals/text-misspelt-field").files
    with pytest.raises(caffe2onnx.Error) as raised:
        caffe2onnx.convert(*files)
    command = os.path.join(sysconfig.get_path("scripts"), "caffe2onnx")
    done = subprocess.run([command, *files, tmp_path / "out.onnx"], capture_output=True, text=True)
    assert (done.returncode, caffe2onnx._native.spell(done.stderr)) == (1, f"error: {raised.value}\n")
    with pytest.raises(caffe2onnx.Error, match="opset"):
        caffe2onnx.convert(*files, opset=3)
    with pytest.raises(TypeError, match="did you mean 'input_shape'"):
        caffe2onnx.convert(*files, input_shapes=[1])


def test_notes_are_warnings(case):
    with pytest.warns(caffe2onnx.Note, match="expose_hidden") as notes:
        caffe2onnx.convert(*case("layers/lstm-00").files)
    assert notes[0].filename == __file__


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_other_threads_run_during_a_conversion(example, tmp_path):
    # The conversion waits on the pipe until this thread has written to it.
    pipe, results = tmp_path / "pipe", []
    os.mkfifo(pipe)
    thread = threading.Thread(target=lambda: results.append(caffe2onnx.convert(pipe, example[1])))
    thread.start()
    pipe.write_bytes(example[0].read_bytes())
    thread.join()
    assert results == [caffe2onnx.convert(example[0].read_bytes(), example[1])]


def test_read_mean_inspect_and_verify(example, tmp_path):
    np.save(tmp_path / "mean.npy", np.asfortranarray(np.arange(12, dtype=">i2").reshape(1, 3, 2, 2)))
    assert_allclose(caffe2onnx.read_mean(tmp_path / "mean.npy"), np.arange(12).reshape(3, 2, 2))
    assert caffe2onnx.inspect(*example)["layers"][1]["weights"][0]["max"] == 2
    caffe2onnx.convert(*example, tmp_path / "net.onnx", set_weight={"gain:0": [0.25, 0.3]})
    assert not caffe2onnx.verify(*example, tmp_path / "net.onnx")
    assert caffe2onnx.verify(*example, tmp_path / "net.onnx", set_weight={"gain:0": [0.25, 0.3]})


def test_verify_takes_expected_blobs_in_a_mapping(case, tmp_path):
    net = case("layers/convolution-00")
    caffe2onnx.convert(*net.files, tmp_path / "net.onnx")
    blobs = {**net.arrays("inputs"), **net.arrays("expected")}
    assert caffe2onnx.verify(*net.files, tmp_path / "net.onnx", expect=blobs)
    assert not caffe2onnx.verify(*net.files, tmp_path / "net.onnx", expect={**blobs, "x": blobs["x"] + 1})


@pytest.mark.parametrize("direction", ["bidirectional", "reverse"])
def test_rewrite_keeps_sequence_lengths_right(tmp_path, direction):
    count, random = 1 + (direction == "bidirectional"), np.random.default_rng(0)
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 14]>
        g (float[5,3,2] x, int32[3] lengths) => (float[5,{count},3,4] y, float[{count},3,4] h) {{
            y, h = GRU <hidden_size = 4, direction = "{direction}"> (x, w, r, "", lengths)
        }}""")
    for name, size in [("w", 2), ("r", 4)]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.random((count, 12, size), "f") - 0.5, name))
    onnx.save(model, tmp_path / "in.onnx")
    summary = caffe2onnx.rewrite(tmp_path / "in.onnx", tmp_path / "out.onnx", ["split-bidirectional"])
    assert summary.passes == {"split-bidirectional": 1}
    feed = {"x": random.random((5, 3, 2), "f"), "lengths": np.array([2, 5, 3], np.int32)}
    before, after = run(tmp_path / "in.onnx", feed), run(tmp_path / "out.onnx", feed)
    for name in before:
        assert_allclose(after[name], before[name], atol=1e-6)
