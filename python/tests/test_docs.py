"""Runs the code of the manual."""

import re
import shutil

import cv2
import numpy as np
from numpy.testing import assert_allclose


def run_blocks(page, heading):
    section = page.read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL)), names)
    return names


def test_the_opencv_guide_finds_caffes_detections(case, root, tmp_path, monkeypatch, installed):
    recorded = case("forks/detection-output-00")
    monkeypatch.chdir(tmp_path)
    shutil.copy(recorded.files[0], "deploy.prototxt")
    shutil.copy(recorded.files[1], "net.caffemodel")
    cv2.imwrite("photo.jpg", np.zeros((30, 40, 3), np.uint8))
    names = run_blocks(root / "docs/migrating.md", "From OpenCV 4")
    assert names["detections"].shape == (1, 1, 60, 7)
    names["net"].setInput(recorded.arrays("inputs")["x"])
    wanted = sorted(recorded.arrays("expected")["detection_out"][0, 0].tolist(), key=lambda row: (row[0], -row[2]))
    assert_allclose(names["net"].forward()[0, 0, : len(wanted)], wanted, atol=1e-4)


def test_the_python_page_runs(root, tmp_path, monkeypatch):
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert run_blocks(root / "docs/python.md", "Converting")["prob"][0, 0] > 0.9
    assert run_blocks(root / "docs/python.md", "Net")["blobs"]["conv"].shape == (1, 2, 30, 30)
