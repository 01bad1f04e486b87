"""Times the Python package on the models that `cargo bench --bench speed` has left in target/tmp/speed."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import caffe2onnx

FOLDER = Path(__file__).resolve().parents[1] / "target/tmp/speed"
MODELS = ["tiny", "mobilenet", "resnet50", "vgg16"]


def jobs(name: str, scratch: Path) -> dict[str, Callable[[], object]]:
    prototxt, caffemodel, onnx = (FOLDER / f"{name}.{extension}" for extension in ("prototxt", "caffemodel", "onnx"))
    out, data, net = scratch / "out", np.load(FOLDER / f"{name}.npy"), caffe2onnx.Net(prototxt, caffemodel)
    command: list[str | Path] = [sys.executable, "-m", "caffe2onnx", "-q", prototxt, caffemodel, out]
    return {
        "`convert` to a file": lambda: caffe2onnx.convert(prototxt, caffemodel, out),
        "the same with `fp16`": lambda: caffe2onnx.convert(prototxt, caffemodel, out, fp16=True),
        "`convert` to bytes": lambda: caffe2onnx.convert(prototxt, caffemodel),
        "the package's command": lambda: subprocess.run(command, check=True),
        "`inspect`": lambda: caffe2onnx.inspect(prototxt, caffemodel),
        "`rewrite`": lambda: caffe2onnx.rewrite(onnx, out),
        "`verify`": lambda: caffe2onnx.verify(prototxt, caffemodel, onnx),
        "`Net`, reading every weight": lambda: [list(b) for b in caffe2onnx.Net(prototxt, caffemodel).params.values()],
        "`Net.save`": lambda: net.save(out),
        "`Net` and a first `forward`": lambda: caffe2onnx.Net(prototxt, caffemodel).forward(data=data),
        "a further `forward`": lambda: net.forward(data=data),
    }


def median(work: Callable[[], object], scratch: Path) -> float:
    times: list[float] = []
    while len(times) < 3 or (len(times) < 41 and sum(times) < 1):
        shutil.rmtree(scratch)
        scratch.mkdir()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        for name in MODELS:
            for job, work in jobs(name, Path(scratch)).items():
                rows.setdefault(job, []).append(f"{median(work, Path(scratch)):.1f}")
    print(f"| ms | {' | '.join(MODELS)} |\n|---|{'--:|' * len(MODELS)}")
    for job, cells in rows.items():
        print(f"| {job} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
