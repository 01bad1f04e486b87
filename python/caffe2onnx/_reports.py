"""What the library reports."""

from __future__ import annotations

import json
import warnings
from typing import Any, NamedTuple

from ._native import spell


class Note(UserWarning):
    """Something that you should know about how a model was read."""


class Tensor(NamedTuple):
    """A blob, or an input or output of a graph. A dynamic size is a string, and an unknown shape is None."""

    name: str
    type: str
    shape: tuple[int | str, ...] | None


class Layer(NamedTuple):
    """A layer of a net. `problem` says what keeps it from being converted, if anything does."""

    name: str
    type: str
    bottoms: list[str]
    tops: list[Tensor]
    parameters: dict[str, str]
    weight_shapes: list[tuple[int, ...]]
    problem: str | None


class Summary(NamedTuple):
    """What was written. `passes` counts the changes of each pass, and `layers` is None for a rewrite.

    `variants` says which fork's layers were taken, `cut` which layers were left out, and `fixed_axes` which axes
    `dynamic=True` could not free. Each entry has a `reason`.
    """

    inputs: list[Tensor]
    outputs: list[Tensor]
    layers: int | None
    nodes: int
    opset: int
    bytes: int
    data_file: str | None
    passes: dict[str, int]
    notes: list[str]
    variants: list[dict[str, Any]]
    cut: list[dict[str, Any]]
    fixed_axes: list[dict[str, Any]]


class Verification(NamedTuple):
    """The result of a comparison, which is true if it passed. `tensors` has each one's errors."""

    passed: bool
    report: str
    tensors: list[dict[str, Any]]

    def __bool__(self) -> bool:
        return self.passed


def tensors(entries: list[dict[str, Any]]) -> list[Tensor]:
    return [Tensor(e["name"], e["type"], None if e["shape"] is None else tuple(e["shape"])) for e in entries]


def layer(entry: dict[str, Any]) -> Layer:
    shapes = [tuple(weight["shape"]) for weight in entry["weights"]]
    return Layer(
        entry["name"],
        entry["type"],
        entry["bottoms"],
        tensors(entry["tops"]),
        entry["parameters"],
        shapes,
        entry["problem"] and spell(entry["problem"]),
    )


def warn(notes: list[str], depth: int) -> None:
    """Issues the notes as warnings, for the code `depth` calls above the caller."""
    for note in notes:
        warnings.warn(spell(note), Note, stacklevel=2 + depth)


def summary(text: str) -> Summary:
    """Reads a summary, and issues its notes."""
    fields = json.loads(text)
    fields["notes"] = [spell(note) for note in fields["notes"]]
    warn(fields["notes"], depth=2)
    passes: dict[str, int] = {}
    for entry in fields["passes"]:
        passes[entry["name"]] = passes.get(entry["name"], 0) + entry["changes"]
    fields.update(inputs=tensors(fields["inputs"]), outputs=tensors(fields["outputs"]), passes=passes)
    return Summary(*(fields[name] for name in Summary._fields))
