"""Makes random nets of stock layers, and records what real Caffe computes for each.

    CAFFE/bin/python tools/random_nets.py FOLDER FIRST_SEED COUNT

Layers get random parameters, and stay only if Caffe accepts them. `tools/compare.py` checks the results.
Runs on Python 3.6.
"""

import json
import random
import sys
from functools import partial
from pathlib import Path
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
from caffe_process import attempt, caffe
from record import record

Shapes = Dict[str, Tuple[int, ...]]

MAX_ELEMENTS = 20000
IN_PLACE = {"ReLU", "PReLU", "ELU", "TanH", "Sigmoid", "Dropout", "BatchNorm", "Scale", "Bias", "Exp", "Threshold"}
MESSAGES = {
    "BatchNorm": "batch_norm",
    "InnerProduct": "inner_product",
    "Deconvolution": "convolution",
    "Im2col": "convolution",
    "LSTM": "recurrent",
    "RNN": "recurrent",
}


class Draft(NamedTuple):
    kind: str
    fields: str = ""
    more_bottoms: Sequence[str] = ()
    tops: int = 1


class Drafter:
    """Drafts a layer for the blob `x`."""

    def __init__(self, dice: random.Random, shapes: Shapes, x: str) -> None:
        self.dice, self.shapes, self.x, self.shape = dice, shapes, x, shapes[x]

    def some(self, **choices: Sequence[object]) -> str:
        """Each field, half of the time, with one of its values."""
        return self.each(**{name: values for name, values in choices.items() if self.dice.random() < 0.5})

    def each(self, **choices: Sequence[object]) -> str:
        return "".join(f" {name}: {self.dice.choice(values)}" for name, values in sorted(choices.items()))

    def axes(self) -> range:
        return range(-len(self.shape), max(len(self.shape), 1))

    def other(self, fits: Callable[[Tuple[int, ...]], bool]) -> str:
        return self.dice.choice(sorted(name for name, shape in self.shapes.items() if fits(shape)) or [self.x])

    def window(self) -> str:
        if self.dice.random() < 0.3:
            sizes = self.each(kernel_h=range(1, 6), kernel_w=range(1, 6), stride_h=range(1, 4), stride_w=range(1, 4))
            return sizes + self.dice.choice(["", self.each(pad_h=range(3), pad_w=range(3))])
        return self.each(kernel_size=range(1, 6)) + self.some(stride=range(1, 5), pad=range(3))

    def convolution(self) -> Draft:
        kind = self.dice.choice(["Convolution"] * 5 + ["Deconvolution"] * 2 + ["Im2col"])
        rare = self.some(axis=self.axes(), dilation=[1, 2, 3]) if self.dice.random() < 0.3 else ""
        own = self.each(num_output=[1, 2, 3, 4, 6]) + self.some(group=[1, 2, 3], bias_term=["true", "false"])
        return Draft(kind, self.window() + own + rare)

    def pooling(self) -> Draft:
        method, window = (
            self.dice.choice(["MAX", "AVE"]),
            self.dice.choice([self.window()] * 7 + [" global_pooling: true"]),
        )
        return Draft(
            "Pooling", f"pool: {method}{window}", tops=2 if method == "MAX" and self.dice.random() < 0.25 else 1
        )

    def pointwise(self) -> Draft:
        numbers = [-1.5, -0.5, 0.25, 1, 2]
        return self.dice.choice(
            [Draft(kind) for kind in ("AbsVal", "BNLL", "Sigmoid", "TanH", "Dropout")]
            + [
                Draft("ReLU", self.some(negative_slope=numbers)),
                Draft("ELU", self.some(alpha=numbers)),
                Draft("PReLU", self.some(channel_shared=["true"])),
                Draft("Threshold", self.each(threshold=[-0.31, 0.27])),
                Draft("Exp", self.some(base=[0.5, 2], scale=[-0.5, 0.25], shift=numbers)),
                Draft("Log", self.some(base=[0.5, 10], scale=[-0.5, 2]) + " shift: 30"),
                Draft("Power", self.some(power=[0, 1, 2, 3], scale=[0, *numbers], shift=numbers)),
                Draft("Power", self.each(power=[-1, 0.5, 1.3], shift=[20])),
            ]
        )

    def affine(self) -> Draft:
        fields = self.some(axis=self.axes(), num_axes=[-1, 0, 1, 2]) if self.dice.random() < 0.4 else ""
        operand = [self.other(lambda shape: len(shape) <= len(self.shape))] if self.dice.random() < 0.2 else []
        return self.dice.choice(
            [
                Draft("BatchNorm", self.some(eps=[0.001, 0.1], use_global_stats=["true"])),
                Draft("BatchNorm", "use_global_stats: false eps: 0.1"),
                Draft("Scale", fields + self.some(bias_term=["true"]), operand),
                Draft("Bias", fields, operand),
            ]
        )

    def normalisation(self) -> Draft:
        lrn = self.some(local_size=[1, 3, 5], alpha=[0, 0.1, 2], beta=[-0.5, 0.5, 1], k=[0.5, 2], norm_region=[0, 1])
        mvn = self.some(across_channels=["true"], normalize_variance=["false"]) + " eps: 0.1"
        return self.dice.choice([Draft("LRN", lrn), Draft("MVN", mvn), Draft("Softmax", self.some(axis=self.axes()))])

    def join(self) -> Draft:
        twins = [self.other(lambda shape: shape == self.shape) for _ in range(self.dice.randint(1, 2))]
        peer = self.other(lambda shape: len(shape) == len(self.shape))
        coefficients = "".join(self.each(coeff=[-1, 0.5, 1, 2]) for _ in range(len(twins) + 1))
        return self.dice.choice(
            [
                Draft("Eltwise", self.dice.choice(["", coefficients, "operation: MAX", "operation: PROD"]), twins),
                Draft("Concat", self.some(axis=self.axes()), self.dice.choice([[], [peer], twins])),
                Draft("Crop", self.each(axis=self.axes()) + self.some(offset=range(3)), [peer]),
            ]
        )

    def layout(self) -> Draft:
        sizes = "".join(self.each(dim=[0, 0, 1, 2, 3]) for _ in range(self.dice.randint(0, 3)))
        span = self.some(axis=self.axes(), num_axes=[0, 1, 2])
        return self.dice.choice(
            [
                Draft("Reshape", f"shape {{{sizes} dim: -1 }}{span}"),
                Draft("Flatten", self.some(axis=self.axes(), end_axis=self.axes())),
                Draft("Tile", self.each(axis=self.axes(), tiles=[1, 2, 3])),
                Draft("Slice", self.some(axis=self.axes(), slice_point=[1, 2, 3]), tops=2),
                Draft("Split", tops=2),
            ]
        )

    def head(self) -> Draft:
        product = self.each(num_output=range(1, 7)) + self.some(
            axis=self.axes(), transpose=["true"], bias_term=["false"]
        )
        return self.dice.choice(
            [
                Draft("InnerProduct", product),
                Draft("Reduction", self.some(operation=range(1, 5), coeff=[-0.5, 2]) + self.each(axis=self.axes())),
                Draft("SPP", self.each(pyramid_height=[1, 2, 3], pool=["MAX", "AVE"])),
                Draft("ArgMax", self.some(axis=self.axes(), top_k=[1, 2, 3], out_max_val=["true"])),
            ]
        )

    def recurrent(self) -> Draft:
        return Draft(self.dice.choice(["LSTM", "RNN"]), self.each(num_output=range(1, 5)), ["cont"])

    def draft(self) -> Draft:
        families = [self.convolution, self.pooling, self.pointwise, self.affine, self.join, self.layout] * 2
        return self.dice.choice(
            [*families, self.normalisation, self.head] + [self.recurrent] * 6 * ("cont" in self.shapes)
        )()


def layer(name: str, draft: Draft, bottoms: Sequence[str], tops: Sequence[str]) -> str:
    wiring = "".join(f' bottom: "{blob}"' for blob in bottoms) + "".join(f' top: "{blob}"' for blob in tops)
    message = (
        f" {MESSAGES.get(draft.kind, draft.kind.lower())}_param {{ {draft.fields.strip()} }}" if draft.fields else ""
    )
    return f'layer {{ name: "{name}" type: "{draft.kind}"{wiring}{message} }}\n'


def shapes_of(prototxt: Path) -> Shapes:
    net = caffe.Net(str(prototxt), caffe.TEST)
    net.forward()
    return {name: tuple(blob.shape) for name, blob in net.blobs.items() if "_split_" not in name}


def make(folder: Path, seed: int) -> None:
    dice, prototxt = random.Random(seed), folder / "net.prototxt"
    folder.mkdir(parents=True, exist_ok=True)
    rank = dice.choice([4] * 8 + [2, 3, 3, 5])
    shapes: Shapes = {
        "x": (
            dice.randint(1, 3),
            dice.choice([1, 2, 3, 4, 6]),
            *(dice.randint(2, 14 if rank < 5 else 8) for _ in range(rank - 2)),
        )
    }
    if rank == 3:
        shapes["cont"] = shapes["x"][:2]
    declared = "".join("shape {{ dim: [{}] }} ".format(", ".join(map(str, shape))) for shape in shapes.values())
    lines: List[str] = [layer("input", Draft("Input", declared), [], list(shapes))]
    latest, wanted = "x", dice.randint(2, 10)
    while len(lines) <= wanted:
        x, name = (latest if dice.random() < 0.8 else dice.choice(sorted(shapes))), f"l{len(lines)}"
        draft = Drafter(dice, shapes, x).draft()
        # In place, on the input, the output would have the input's name.
        is_in_place = draft.kind in IN_PLACE and x not in ("x", "cont", *draft.more_bottoms) and dice.random() < 0.5
        tops = [x] if is_in_place else [name, name + "b"][: draft.tops]
        line = layer(name, draft, [x, *draft.more_bottoms], tops)
        prototxt.write_text("".join(lines) + line)
        grown: Optional[Shapes] = attempt(partial(shapes_of, prototxt))
        if grown and all(0 < np.prod(shape) <= MAX_ELEMENTS and len(shape) <= 6 for shape in grown.values()):
            shapes, latest = grown, tops[0]
            lines.append(line)
    resized = [dice.randint(1, 3), dice.randint(5, 20), dice.randint(5, 20)] if rank == 4 else None
    (folder / "case.json").write_text(json.dumps({"integers": {"cont": 2}, "resized": resized}))
    if not record(folder):
        sys.exit(f"Caffe rejects {folder}")


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    for number in range(first, first + count):
        make(Path(sys.argv[1], f"net-{number:05}"), number)
