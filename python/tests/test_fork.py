"""A forked child inherits thread pools without their threads, and must not wait for those."""

import multiprocessing

import numpy as np
import pytest

import caffe2onnx

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

# Large enough for every job to use threads.
CHANNELS = 1536
PROTOTXT = f"""
input: "data" input_shape {{ dim: [1, {CHANNELS}, 4, 4] }}
layer {{ name: "wide" type: "Convolution" bottom: "data" top: "wide"
        convolution_param {{ num_output: {CHANNELS} kernel_size: 1 bias_term: false }} }}
"""


@pytest.fixture
def files(tmp_path, example):
    prototxt, caffemodel = tmp_path / "wide.prototxt", tmp_path / "wide.caffemodel"
    prototxt.write_text(PROTOTXT)
    net = caffe2onnx.Net(prototxt, example[1])
    net.params["wide"][0] = np.ones((CHANNELS, CHANNELS, 1, 1), np.float32)
    net.save(caffemodel)
    return prototxt, caffemodel


def assert_works_after_fork(job):
    job()
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    child.join(60)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
    job()


def test_a_net_of_the_parent_runs_in_the_child(files):
    net = caffe2onnx.Net(*files)

    def forward():
        assert (net.forward(data=np.ones((1, CHANNELS, 4, 4)))["wide"] == CHANNELS).all()

    assert_works_after_fork(forward)


@pytest.mark.parametrize("options", [{}, {"fp16": True}, {"verify": True}], ids=str)
def test_a_child_converts(files, options):
    assert_works_after_fork(lambda: caffe2onnx.convert(*files, **options))


def test_a_child_inspects(files):
    assert_works_after_fork(lambda: caffe2onnx.inspect(*files))
