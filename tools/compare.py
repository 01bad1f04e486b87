"""Converts recorded cases, runs them on an engine, and compares the results with Caffe's."""

import argparse
import importlib
import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx

Arrays = dict[str, np.ndarray]


def infer(engine: str, model: Path, feed: Arrays, names: list[str]) -> list[Any]:
    if engine == "opencv":
        import cv2

        net = cv2.dnn.readNetFromONNX(str(model))
        for name, array in feed.items():
            net.setInput(cv2.Mat(array, wrap_channels=False), name)  # type: ignore[no-untyped-call]
        return list(net.forward(names))
    if engine == "openvino":
        import openvino

        results = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feed)
        return [results[name] for name in names]
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    return list(onnxruntime.InferenceSession(model).run(names, feed))


def require_close(name: str, got: np.ndarray, want: np.ndarray, tolerance: float) -> None:
    if got.shape != want.shape:
        raise ValueError(f"{name} has shape {got.shape}, not {want.shape}")
    # Max pooling's lowest float must not set the scale.
    scale = np.abs(want[np.abs(want) < 1e30]).max(initial=1.0)
    if not np.allclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True):
        raise ValueError(f"{name} differs by {np.abs(got - want).max():.3g}")


def check(folder: Path, options: argparse.Namespace, scratch: Path) -> str:
    spec = json.loads((folder / "case.json").read_text())
    if options.dynamic and "dynamic" not in spec:
        return "skipped"
    files, model = [folder / "net.prototxt", folder / "net.caffemodel"], scratch / "net.onnx"
    arguments = spec["dynamic"] if options.dynamic else spec.get("args", [])
    done = subprocess.run(
        [options.binary, *files, model, *arguments, *options.extra.split()], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise ValueError(done.stderr)
    onnx.checker.check_model(model, full_check=True)
    inputs = [tensor.name for tensor in onnx.load(model).graph.input]
    for run in range(len(spec["runs"]) if options.dynamic else 1):
        feed, want = (dict(np.load(folder / f"{side}-{run}.npz")) for side in ("inputs", "expected"))
        if options.engine == "tract":
            saved = scratch / "blobs.npz"
            subprocess.run(
                [options.binary, "run", "-q", *files, "--feed", folder / f"inputs-{run}.npz", "--save", saved],
                check=True,
            )
            results = [np.load(saved)[name] for name in want]
        else:
            results = infer(options.engine, model, {name: feed[name] for name in inputs}, list(want))
        for name, got in zip(want, results, strict=True):
            require_close(name, got, want[name], spec["tolerance"])
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the caffe2onnx executable")
    parser.add_argument("cases", nargs="+", type=Path, help="folders that record.py has filled")
    parser.add_argument("--engine", default="onnxruntime", choices=["onnxruntime", "opencv", "openvino", "tract"])
    parser.add_argument("--dynamic", action="store_true", help="convert with dynamic axes, and run at both sizes")
    parser.add_argument("--extra", default="", help="more options, such as --extra='--opset 11'")
    options = parser.parse_args()
    importlib.import_module({"opencv": "cv2", "tract": "numpy"}.get(options.engine, options.engine))
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in options.cases:
            try:
                # An engine may take its process down.
                with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as child:
                    outcomes[child.submit(check, folder, options, Path(scratch)).result()] += 1
            except Exception as error:  # noqa: BLE001 (the engines' errors share no other base)
                outcomes["failed"] += 1
                print(f"FAIL {folder.name}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"{outcomes['passed']} passed, {outcomes['failed']} failed, {outcomes['skipped']} skipped")
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
