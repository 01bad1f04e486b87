"""Forward passes over blobs that keep their values, on a net that computes only what it is asked for.

A pass computes the blobs that it returns and those whose memory the script has seen. Any other blob is computed when
it is first looked at, from a copy of that pass's inputs.
"""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from .. import _native, _net, _reports
from .._errors import Error, UnsupportedError
from .._options import Array
from ._blobs import Activation
from ._weights import FilledWeights

# Each part that is kept has its own copy of its weights.
_KEPT_PARTS = 4


@dataclass
class _Pass:
    span: range
    # The blobs that the span reads before it writes them.
    inputs: dict[str, Array]
    # The blobs that it writes, and that have not been computed yet.
    deferred: set[str]
    was_repeated: bool = False


def _sizes(tensor: _reports.Tensor) -> tuple[int, ...]:
    """Like Caffe, this says 1 for a size that depends on the data until a pass has found it."""
    return tuple(size if isinstance(size, int) else 1 for size in tensor.shape or ())


class Runner:
    """Positions and names are the prototxt's, without Caffe's Split layers."""

    def __init__(self, net: _net.Net) -> None:
        self.take_weights_of(net)
        self._layers = net.layers
        self._tops = [[top.name for top in layer.tops] for layer in net.layers]
        self.blobs = {top.name: Activation(_sizes(top)) for layer in net.layers for top in layer.tops}
        self._detections = {name for name in self.blobs if net._net.holds_detections(name)}
        self._last: _Pass | None = None

        # The blobs that a script fills, each with its layer.
        self.sources = {top.name: layer for layer in net.layers if self._is_source(layer) for top in layer.tops}
        self._losses = {name for name in self.blobs if name not in self.sources and net._net.is_for_training(name)}
        # Caffe would fill these from a database or by chance, so zeros would be wrong.
        self._unfilled = {name for name, layer in self.sources.items() if layer.type != "Input"}
        self._fill_constant_sources()
        self._shaped_for = self._source_shapes()

    def take_weights_of(self, net: _net.Net) -> None:
        self.net = net
        self.weights = FilledWeights(net._weights)
        self._parts: dict[range, _native.Part] = {}
        self._version_of_parts = net._weights.version

    def _is_source(self, layer: _reports.Layer) -> bool:
        if layer.bottoms:
            return False
        is_fed = any(top.name in self.net.inputs or self.net._net.is_for_training(top.name) for top in layer.tops)
        return is_fed or layer.type in ("Input", "DummyData")

    def _fill_constant_sources(self) -> None:
        """Caffe fills a constant DummyData only once, so scripts use it as an input."""
        for name in [name for name, layer in self.sources.items() if layer.type == "DummyData"]:
            with contextlib.suppress(Error):
                self.blobs[name].store(self.net.forward(blobs=[name])[name])
                self._unfilled.remove(name)

    def _source_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: self.blobs[name].shape for name in self.net.inputs if self.blobs[name].shape}

    def reshape(self) -> None:
        """Gives every blob the shape that follows from the inputs'."""
        shapes = self._source_shapes()
        if shapes == self._shaped_for:
            return
        tensors = _reports.tensors(json.loads(self.net._net.blobs_at(list(shapes.items()))))
        self._forget_last()
        for tensor in tensors:
            if tensor.shape is not None and tensor.name not in self.sources:
                self.blobs[tensor.name].reshape(*_sizes(tensor))
        self._shaped_for = shapes

    def forward(self, span: range, wanted: Collection[str]) -> list[str]:
        """Runs the layers in `span`, and returns the notes."""
        written = {top for position in self._computing(span) for top in self._tops[position]}
        read = self._inputs_of(span, written)
        self.finish_last(sparing=written - read)
        inputs = {name: self.blobs[name].values().copy() for name in read}
        self._forget_last()
        self.weights.hand_over()

        notes = []
        if any(name in wanted or self.blobs[name].is_seen for name in written & self._losses):
            notes.append("losses and accuracies are not computed, so their blobs hold NaN")
        for name in written & self._losses:
            self.blobs[name].store(np.full(self.blobs[name].shape, np.nan, np.float32))

        current = _Pass(span, inputs, written - self._losses)
        now = [name for name in self.blobs if name in current.deferred and (name in wanted or self.blobs[name].is_seen)]
        notes += self._compute(current, now)
        for name in current.deferred:
            self.blobs[name].compute = functools.partial(self._compute_late, current, name)
        self._last = current
        is_whole = len(span) == len(self._layers)
        self._shaped_for = self._source_shapes() if is_whole else {}

        unset = self.weights.take_unset(span)
        if unset:
            names = ", ".join(f'"{name}"' for name in unset)
            notes.append(f"no file or script has set the weights of {names}, so they are as their fillers made them")
        return notes

    def finish_last(self, sparing: Collection[str] = ()) -> None:
        """Computes what the last pass deferred, while the native net still has the weights of that pass."""
        if self._last is not None:
            self._compute(self._last, sorted(self._last.deferred.difference(sparing)))

    def _forget_last(self) -> None:
        for name in self._last.deferred if self._last else ():
            self.blobs[name].compute = None
        self._last = None

    def _compute_late(self, earlier: _Pass, name: str) -> None:
        # A script that asks for a second blob usually goes on to read them all.
        self._compute(earlier, sorted(earlier.deferred) if earlier.was_repeated else [name])
        earlier.was_repeated = True

    def _compute(self, current: _Pass, names: Sequence[str]) -> list[str]:
        if not names:
            return []
        needed = sorted(self._inputs_of(current.span, names))
        for name in self._unfilled.intersection(needed):
            if not self.blobs[name].is_seen:
                layer = self.sources[name]
                raise UnsupportedError(
                    f'layer "{layer.name}": {layer.type} layers are not run, so "{name}" holds nothing\n'
                    f"  help: reshape and fill net.blobs[{name!r}] before the pass"
                )
        inputs = [(name, current.inputs[name]) for name in needed]
        results, notes = self._run(current.span, inputs, names)
        for name, values in results.items():
            self.blobs[name].store(values)
        current.deferred.difference_update(names)
        return notes

    def _run(
        self, span: range, inputs: list[tuple[str, Array]], names: Sequence[str]
    ) -> tuple[dict[str, Array], list[str]]:
        """The blobs and the notes."""
        batch = max((len(values) for _, values in inputs if values.ndim), default=1)
        if batch == 0:
            # A cascade's later nets get no items when its first has found nothing. One item gives the other sizes.
            inputs = [(name, np.zeros((1, *values.shape[1:]), np.float32)) for name, values in inputs]
        results, notes = self._native_for(span).forward(inputs, names)
        blobs = {}
        for name, values in results:
            if batch == 0:
                blobs[name] = values[:0]
            elif name in self._detections:
                blobs[name] = _without_padding(values, batch)
            else:
                blobs[name] = values
        return blobs, notes

    def _native_for(self, span: range) -> _native.Net | _native.Part:
        if len(span) == len(self._layers):
            return self.net._net
        if self._version_of_parts != self.net._weights.version:
            self._version_of_parts = self.net._weights.version
            self._parts.clear()
        if span not in self._parts:
            if len(self._parts) == _KEPT_PARTS:
                del self._parts[next(iter(self._parts))]
            self._parts[span] = self.net._net.part(span.start, span.stop)
        return self._parts[span]

    def _computing(self, span: range) -> list[int]:
        """The positions in `span` but for those of the layers whose tops the script fills."""
        return [at for at in span if self._layers[at].bottoms or self.sources.keys().isdisjoint(self._tops[at])]

    def _inputs_of(self, span: range, names: Collection[str]) -> set[str]:
        """The blobs from before `span` on which these blobs after it depend."""
        needed = set(names)
        for position in reversed(self._computing(span)):
            if not needed.isdisjoint(self._tops[position]):
                needed.difference_update(self._tops[position])
                needed.update(name for name in self._layers[position].bottoms if name in self.blobs)
        return needed


def _without_padding(detections: Array, batch: int) -> Array:
    """Caffe's rows alone. Where it has found nothing, it gives a row of -1 for each image."""
    rows: Array = detections[0, 0]
    rows = rows[rows.any(axis=1)]
    if not len(rows):
        rows = np.full((batch, detections.shape[3]), -1, np.float32)
        rows[:, 0] = np.arange(batch)
    return rows[np.newaxis, np.newaxis]
