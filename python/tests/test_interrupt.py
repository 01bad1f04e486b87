"""Ctrl-C ends a call at once, and the call writes nothing afterwards."""

import os
import signal
import threading
import time

import pytest

import caffe2onnx

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")


@pytest.mark.parametrize("job", ["convert", "bytes", "net", "inspect"])
def test_a_call_that_waits_is_interrupted_and_leaves_no_file(example, tmp_path, job):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writers = []

    def interrupt():
        # Opening returns once the job has opened the other end.
        writers.append(pipe.open("wb"))
        os.kill(os.getpid(), signal.SIGINT)

    calls = {
        "convert": lambda: caffe2onnx.convert(pipe, example[1], tmp_path / "out.onnx", external_data=True),
        "bytes": lambda: caffe2onnx.convert(pipe, example[1]),
        "net": lambda: caffe2onnx.Net(pipe, example[1]),
        "inspect": lambda: caffe2onnx.inspect(pipe),
    }
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        calls[job]()

    # The job can now go on, but must not get as far as a file.
    with writers[0] as writer:
        writer.write(example[0].read_bytes())
    time.sleep(0.3)
    assert os.listdir(tmp_path) == ["pipe"]
