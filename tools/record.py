"""Records what real Caffe computes for the net.prototxt in each given folder.

    CAFFE/bin/python tools/record.py tests/cases/own/NAME...

It adds seeded weights, inputs, the outputs and case.json. A case.json that is there already may hold:
  "integers": {"input": N}   feeds whole numbers below N, for indices and markers
  "resized": [N, H, W]       adds a second run at that size, for dynamic axes

Runs on Python 3.6, which conda-forge's Caffe needs.
"""

import json
import sys
import zlib
from functools import partial
from pathlib import Path
from typing import Any, Dict, List, Optional

import numpy as np
from caffe_process import attempt, caffe


def fill_weights(net: Any, random: np.random.RandomState) -> None:
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            is_positive = layer.type == "BatchNorm" and index > 0
            reach = 1.5 / np.sqrt(blob.count / blob.data.shape[0]) if blob.data.ndim > 1 else 1.0
            low, high = (0.5, 2.0) if is_positive else (-reach, reach)
            blob.data[...] = random.uniform(low, high, blob.data.shape)


def run(folder: Path, integers: Dict[str, int], index: int, resized: Optional[List[int]]) -> Dict[str, Any]:
    prototxt, caffemodel = str(folder / "net.prototxt"), str(folder / "net.caffemodel")
    random = np.random.RandomState(zlib.crc32(folder.name.encode()) ^ index)
    if index == 0:
        untrained = caffe.Net(prototxt, caffe.TEST)
        fill_weights(untrained, random)
        untrained.save(caffemodel)
    net = caffe.Net(prototxt, caffemodel, caffe.TEST)
    inputs: Dict[str, Any] = {}
    for name in net.inputs:
        blob = net.blobs[name]
        if resized:
            blob.reshape(resized[0], blob.shape[1], *resized[1:])
        shape = tuple(blob.shape)
        # In eighths, so that maxima are often tied.
        values = random.randint(0, integers[name], shape) if name in integers else random.randint(-12, 13, shape) / 8
        inputs[name] = np.asarray(values, np.float32)
        blob.data[...] = inputs[name]
    net.forward()
    outputs = {name: net.blobs[name].data for name in net.outputs if name not in net.inputs}
    np.savez_compressed(str(folder / f"inputs-{index}.npz"), **inputs)
    np.savez_compressed(str(folder / f"expected-{index}.npz"), **outputs)
    return {
        "inputs": {name: list(array.shape) for name, array in inputs.items()},
        "outputs": {name: list(array.shape) for name, array in outputs.items()},
    }


def record(folder: Path) -> bool:
    """False if Caffe rejects the net."""
    case = folder / "case.json"
    spec = json.loads(case.read_text()) if case.exists() else {}
    first = attempt(partial(run, folder, spec.get("integers", {}), 0, None))
    if first is None:
        return False
    spec.update(tolerance=1e-4, runs=[first])
    second = spec.get("resized") and attempt(partial(run, folder, spec.get("integers", {}), 1, spec["resized"]))
    if second:
        spec["runs"].append(second)
        spec["dynamic"] = [f"--input-shape={name}=N,{shape[1]},H,W" for name, shape in first["inputs"].items()]
    case.write_text(json.dumps(spec, sort_keys=True) + "\n")
    return True


if __name__ == "__main__":
    rejected = [name for name in sys.argv[1:] if not record(Path(name))]
    sys.exit("Caffe rejects: " + ", ".join(rejected) if rejected else 0)
