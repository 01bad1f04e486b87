"""A net's layers as Caffe lists them, with a Split after each top that several layers read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .._reports import Layer


class Wired(NamedTuple):
    name: str
    type: str
    bottoms: list[str]
    tops: list[str]
    # The layers of the prototxt that this stands for: one, or none for a Split that was inserted before `start`.
    span: range


class Wiring(NamedTuple):
    layers: list[Wired]
    # Every blob's name in order, each with the prototxt's blob whose memory it is.
    blobs: dict[str, str]


def wire(layers: Sequence[Layer]) -> Wiring:
    readers = _count_readers(layers)
    wiring = Wiring([], {})
    # For each blob that is split at present, the Split's tops that no layer has taken yet.
    branches: dict[str, list[str]] = {}
    for position, layer in enumerate(layers):
        bottoms = [branches[name].pop(0) if branches.get(name) else name for name in layer.bottoms]
        tops = [top.name for top in layer.tops]
        wiring.layers.append(Wired(layer.name, layer.type, bottoms, tops, range(position, position + 1)))
        wiring.blobs.update((top, top) for top in tops)
        for index, top in enumerate(tops):
            if readers[position, index] > 1:
                split = f"{top}_{layer.name}_{index}_split"
                names = [f"{split}_{branch}" for branch in range(readers[position, index])]
                wiring.layers.append(Wired(split, "Split", [top], names, range(position + 1, position + 1)))
                wiring.blobs.update((name, top) for name in names)
                branches[top] = list(names)
    return wiring


def _count_readers(layers: Sequence[Layer]) -> Counter[tuple[int, int]]:
    """By the position of a layer and the index of its top."""
    readers: Counter[tuple[int, int]] = Counter()
    writers: dict[str, tuple[int, int]] = {}
    for position, layer in enumerate(layers):
        readers.update(writers[name] for name in layer.bottoms if name in writers)
        writers.update((top.name, (position, index)) for index, top in enumerate(layer.tops))
    return readers
