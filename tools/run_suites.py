"""Holds `caffe2onnx run` against the conformance suites, and checks that their weights survive export and import."""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def check_case(suites: Any, binary: str, case: Any, scratch: Path) -> None:
    def command(*arguments: str | Path) -> None:
        done = subprocess.run([binary, *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            raise suites.Failure(done.stderr)

    caffemodel, feed, saved = case.caffemodel(scratch), scratch / "feed.npz", scratch / "saved.npz"
    np.savez(feed, **case.inputs(0))
    command("run", case.prototxt, caffemodel, "--feed", feed, "--save", saved, *case.spec.get("args", []))
    for name in case.runs[0]["outputs"]:
        suites.compare_output(case, 0, name, np.load(saved)[name])
    if case.name.startswith("trained") and caffemodel.suffix != ".h5":
        command("weights", "export", caffemodel, saved)
        command("weights", "import", caffemodel, saved, scratch / "copy")
        if (scratch / "copy").read_bytes() != caffemodel.read_bytes():
            raise suites.Failure("export and import changed the file")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the caffe2onnx executable")
    parser.add_argument("conformance", help="the folder with the suites' check.py")
    parser.add_argument("patterns", nargs="+", help="suites or globs")
    options = parser.parse_args()
    sys.path.insert(0, options.conformance)
    suites = importlib.import_module("check")
    cases = [case for case in suites.select(suites.CASES, options.patterns) if "refusal" not in case.spec]
    failed = 0
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                check_case(suites, options.binary, case, Path(scratch))
            except suites.Failure as failure:
                failed += 1
                print(f"FAIL {case.name}: {failure}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
