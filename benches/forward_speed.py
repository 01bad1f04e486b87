"""Times `Net.forward` beside ONNX Runtime and Caffe, on any nets. Prints a table of milliseconds.

    forward_speed.py [--caffe PYTHON] [--pyramid] PROTOTXT CAFFEMODEL [PROTOTXT CAFFEMODEL ...]

Each figure is the least of many runs, and the contenders take turns, so that other work on the machine matters little.
"""

import argparse
import itertools
import math
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from engine_speed import onnxruntime_session
from numpy.typing import NDArray

import caffe2onnx

Feed = dict[str, NDArray[np.float32]]
Work = Callable[[], object]

TURNS = 5
SECONDS_PER_TURN = 0.2
COLUMNS = ["`forward`", "ONNX Runtime", "ratio", "Caffe", "first pass", "new size", "new blob", "after an edit"]


def noise(shape: Sequence[int]) -> NDArray[np.float32]:
    return np.random.default_rng(0).random(shape, np.float32)


def pyramid(height: int, width: int) -> Iterator[tuple[int, int]]:
    """The sizes at which MTCNN looks for faces of 20 pixels and more."""
    scale = 12 / 20
    while min(height, width) * scale >= 12:
        yield math.ceil(height * scale), math.ceil(width * scale)
        scale *= 0.709


def milliseconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def least_times(works: Sequence[Work]) -> list[float]:
    least = [math.inf] * len(works)
    for _ in range(TURNS):
        for index, work in enumerate(works):
            end = time.monotonic() + SECONDS_PER_TURN
            while time.monotonic() < end:
                least[index] = min(least[index], milliseconds(work))
    return least


class Subject:
    """A net with the inputs of one round of work: one feed, or one for each level of a pyramid."""

    def __init__(self, prototxt: Path, caffemodel: Path, is_pyramid: bool) -> None:
        self.files = prototxt, caffemodel
        self.is_pyramid = is_pyramid
        self.net = caffe2onnx.Net(*self.files)
        self.feeds = self.feeds_shrunk_by(0)

    def feeds_shrunk_by(self, pixels: int) -> list[Feed]:
        if self.is_pyramid:
            return [{self.net.inputs[0]: noise((1, 3, *size))} for size in pyramid(480 - pixels, 640 - 3 * pixels)]
        shapes = {name: [int(size or 1) for size in self.net.blobs[name] or ()] for name in self.net.inputs}
        for shape in shapes.values():
            if len(shape) == 4:
                shape[0] = 1
                shape[3] -= pixels
        return [{name: noise(shape) for name, shape in shapes.items()}]

    def forward(self, feeds: Sequence[Feed] = (), blobs: Sequence[str] = ()) -> None:
        for feed in feeds or self.feeds:
            self.net.forward(feed, blobs=blobs)

    def onnxruntime(self, scratch: Path) -> Work:
        sizes = {name: (1, 3, "H", "W") if self.is_pyramid else array.shape for name, array in self.feeds[0].items()}
        caffe2onnx.convert(*self.files, scratch / "net.onnx", input_shape=sizes)
        session = onnxruntime_session(str(scratch / "net.onnx"))
        return lambda: [session.run(None, feed) for feed in self.feeds]

    def caffe(self, python: str, scratch: Path) -> float:
        """NaN if Caffe cannot run the net."""
        archives = [scratch / f"{index}.npz" for index in range(len(self.feeds))]
        for archive, feed in zip(archives, self.feeds, strict=True):
            np.savez(archive, allow_pickle=False, **feed)
        command: list[str | Path] = [python, Path(__file__).with_name("caffe_speed.py"), *self.files, *archives]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return math.nan if done.returncode else float(done.stdout)

    def first_pass(self) -> float:
        def open_and_run() -> None:
            self.net = caffe2onnx.Net(*self.files)
            self.forward()

        return min(milliseconds(open_and_run) for _ in range(3))

    def new_size(self) -> float:
        """NaN if the net takes only its own size."""
        times = []
        for pixels in range(5, 55, 5) if self.is_pyramid else range(1, 6):
            feeds = self.feeds_shrunk_by(pixels)
            try:
                times.append(milliseconds(lambda: self.forward(feeds)))  # noqa: B023
            except caffe2onnx.Error:
                break
        return min(times, default=math.nan)

    def new_blob(self) -> float:
        requests = (
            [blob, *self.net.outputs] for blob in reversed(list(self.net.blobs)) if blob not in self.net.outputs
        )
        return min(milliseconds(lambda: self.forward(blobs=blobs)) for blobs in itertools.islice(requests, 5))  # noqa: B023

    def after_edit(self) -> float:
        weights = next(iter(self.net.params.values()))[0]

        def edit_and_run() -> None:
            weights.flat[0] += 1e-3
            self.forward()

        return min(milliseconds(edit_and_run) for _ in range(5))


def row(subject: Subject, caffe_python: str | None, scratch: Path) -> list[float]:
    first = subject.first_pass()
    ours, theirs = least_times([subject.forward, subject.onnxruntime(scratch)])
    caffe = subject.caffe(caffe_python, scratch) if caffe_python else math.nan
    return [ours, theirs, ours / theirs, caffe, first, subject.new_size(), subject.new_blob(), subject.after_edit()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="pairs of a prototxt and a caffemodel")
    parser.add_argument("--caffe", metavar="PYTHON", help="a Python that has Caffe")
    parser.add_argument("--pyramid", action="store_true", help="feed MTCNN's pyramid of a 640 x 480 image")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| net | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for prototxt, caffemodel in zip(options.files[::2], options.files[1::2], strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            figures = row(Subject(prototxt, caffemodel, options.pyramid), options.caffe, Path(scratch))
        cells = ["" if math.isnan(figure) else f"{figure:.{2 if figure < 10 else 1}f}" for figure in figures]
        print(f"| {caffemodel.stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
