"""Tests how `--layer` carries graphs between opsets, on the node tests of the installed onnx package.

    python tools/check_opsets.py BINARY [WORD]

Each test becomes the one layer of a net, which is converted to several opsets. The lowest result is then carried up
again. A conversion may be refused. Any other must pass ONNX's checker and, if ONNX Runtime can run it, give the
test's expected outputs.
"""

import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

OPSETS = (11, 13, 18, 21)


@dataclass
class Case:
    """A graph whose inputs and outputs are all float32."""

    model: onnx.ModelProto
    inputs: list[Any]
    outputs: list[Any]


def is_numeric(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biuf" and value.size > 0


def as_layer(test: Any) -> Case | None:
    """The first input becomes the bottom, cast to its own type, and the others constants."""
    inputs, outputs = test.data_sets[0]
    if "expanded" in test.name or not inputs or not all(map(is_numeric, [*inputs, *outputs])):
        return None
    first = np.asarray(inputs[0])
    if not np.array_equal(first.astype(np.float32).astype(first.dtype), first):
        return None
    old = test.model.graph
    cast = helper.make_node("Cast", ["bottom"], [old.input[0].name], to=old.input[0].type.tensor_type.elem_type)
    nodes = [cast, *old.node]
    tops = []
    for index, (output, wanted) in enumerate(zip(old.output, outputs, strict=True)):
        nodes.append(helper.make_node("Cast", [output.name], [f"top{index}"], to=TensorProto.FLOAT))
        tops.append(helper.make_tensor_value_info(f"top{index}", TensorProto.FLOAT, wanted.shape))
    named = zip(old.input[1:], inputs[1:], strict=True)
    constants = [numpy_helper.from_array(np.asarray(value), info.name) for info, value in named]
    bottom = helper.make_tensor_value_info("bottom", TensorProto.FLOAT, first.shape)
    graph = helper.make_graph(nodes, "layer", [bottom], tops, [*old.initializer, *constants])
    model = helper.make_model(graph, opset_imports=test.model.opset_import, ir_version=10)
    return Case(model, [first.astype(np.float32)], [np.asarray(wanted, np.float32) for wanted in outputs])


def convert(binary: str, case: Case, model: onnx.ModelProto, opset: int, folder: Path) -> onnx.ModelProto | None:
    dims = " ".join(f"dim: {size}" for size in case.inputs[0].shape)
    tops = " ".join(f"top: 'top{index}'" for index in range(len(case.outputs)))
    (folder / "net.prototxt").write_text(
        f"layer {{ name: 'in' type: 'Input' top: 'bottom' input_param {{ shape {{ {dims} }} }} }}"
        f"layer {{ name: 'own' type: 'Own' bottom: 'bottom' {tops} }}"
    )
    (folder / "net.caffemodel").write_bytes(b"")
    onnx.save(model, folder / "own.onnx")
    words = f"net.prototxt net.caffemodel net.onnx --layer Own=own.onnx --opset {opset}".split()
    done = subprocess.run([binary, *words], cwd=folder, capture_output=True, check=False)
    if done.returncode not in (0, 1) or b"fault in caffe2onnx" in done.stderr:
        raise RuntimeError(done.stderr.decode())
    return onnx.load(folder / "net.onnx") if done.returncode == 0 else None


def is_right(case: Case, model: onnx.ModelProto) -> bool | None:
    """None if ONNX Runtime cannot run the model."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        results = session.run(None, {"bottom": case.inputs[0]})
    except Exception:  # noqa: BLE001 (its errors share no other base)
        return None
    pairs = zip(results, case.outputs, strict=True)
    return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=True) for a, b in pairs)


def is_valid(model: onnx.ModelProto) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def judge(case: Case, result: onnx.ModelProto | None) -> str:
    if result is None:
        return "refused"
    if not is_valid(result) and is_valid(case.model):
        return "FAIL: invalid"
    verdict = is_right(case, result)
    if verdict:
        return "right"
    if is_right(case, case.model):
        return "FAIL: wrong" if verdict is False else "FAIL: does not run"
    return "beyond ONNX Runtime"


def main() -> int:
    binary = str(Path(sys.argv[1]).resolve())
    word = sys.argv[2] if len(sys.argv) > 2 else ""
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for test in collect_testcases():
            case = as_layer(test) if word in test.name and test.data_sets else None
            if case is None:
                continue
            results = {f"{opset}": convert(binary, case, case.model, opset, Path(folder)) for opset in OPSETS}
            lowest = next((result for result in results.values() if result is not None), None)
            if lowest is not None:
                results["up again"] = convert(binary, case, lowest, OPSETS[-1], Path(folder))
            for label, result in results.items():
                verdict = judge(case, result)
                counts[verdict] += 1
                if verdict.startswith("FAIL"):
                    print(f"{test.name}, {label}: {verdict}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())))
    return int(any(verdict.startswith("FAIL") for verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
