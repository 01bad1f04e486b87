"""A net's weights as blobs. Those that no file has start from their fillers, as in Caffe."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .. import _native
from .._errors import InvalidError, UnsupportedError
from .._options import Array
from .._weights import Parameter, Weights
from ._blobs import Blob

_random = np.random.default_rng()


def set_random_seed(seed: int) -> None:
    """Seeds the fillers. Their values differ from Caffe's for the same seed."""
    _random.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def _fill(filler: Mapping[str, Any], shape: tuple[int, ...]) -> Array:
    count = math.prod(shape)
    fan_in = count / math.prod(shape[:1])
    fan_out = count / math.prod(shape[1:2])
    fan = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}[filler["variance_norm"]]
    match filler["type"]:
        case "constant":
            return np.full(shape, filler["value"], np.float32)
        case "gaussian":
            values = _random.normal(filler["mean"], filler["std"], shape)
        case "msra":
            values = _random.normal(0, math.sqrt(2 / fan), shape)
        case "uniform":
            values = _random.uniform(filler["range"][0], filler["range"][1], shape)
        case "xavier":
            values = _random.uniform(-math.sqrt(3 / fan), math.sqrt(3 / fan), shape)
        case "positive_unitball":
            values = _random.random(shape)
            values /= values.sum(tuple(range(1, len(shape))), keepdims=True)
        case other:
            raise UnsupportedError(f"a blob of shape {shape} has no weights, and its {other} filler is not supported")
    return values.astype(np.float32)


class FilledWeights:
    """Fillers run only once their values are needed, since `copy_from` usually replaces them first."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        owners = [parameter for at, parameter in enumerate(weights.parameters) if parameter.owner == at]
        self._unfilled = {parameter.owner: parameter.filler for parameter in owners if parameter.filler}
        # The digests of what the fillers gave, by which a script's own values are told from those.
        self._filled: dict[int, int] = {}
        self.by_position: dict[int, list[Parameter]] = {}
        for parameter in weights.parameters:
            self.by_position.setdefault(parameter.position, []).append(parameter)

    def array(self, parameter: Parameter) -> Array:
        self._fill(parameter.owner)
        return self._weights.array(parameter)

    def _fill(self, owner: int) -> None:
        if owner in self._unfilled:
            parameter = self._weights.parameters[owner]
            values = _fill(self._unfilled[owner], parameter.shape)
            self._weights.replace(parameter, values)
            self._filled[owner] = _native.digest(values)
            del self._unfilled[owner]

    def hand_over(self) -> None:
        for owner in list(self._unfilled):
            self._fill(owner)
        self._weights.hand_over()

    def take_unset(self, positions: Collection[int]) -> list[str]:
        """Those of these layers whose first blob is still as its filler made it. Each is named only once."""
        names = []
        for owner in list(self._filled):
            parameter = self._weights.parameters[owner]
            if parameter.number == 0 and parameter.position in positions:
                made = self._filled.pop(owner)
                if _native.digest(self._weights.array(parameter)) == made:
                    names.append(parameter.layer)
        return names

    def copy_from(self, donor: Weights) -> None:
        """Takes what the donor, a net of the same prototxt, was given. If any of that does not fit, nothing changes."""
        given = [parameter for parameter in donor.parameters if parameter.is_given]
        own = {(parameter.position, parameter.number): parameter for parameter in self._weights.parameters}
        copies = []
        for theirs in given:
            ours = own.get((theirs.position, theirs.number))
            if ours is None or ours.shape != theirs.shape:
                raise InvalidError(f'layer "{theirs.layer}": the file has other blobs for it than the net has')
            copies.append((ours, donor.array(theirs)))
        for ours, values in copies:
            self._filled.pop(ours.owner, None)
            if self._unfilled.pop(ours.owner, None):
                self._weights.replace(ours, values)
            else:
                self._weights.array(ours)[...] = values


class Weight(Blob):
    def __init__(self, weights: FilledWeights, parameter: Parameter) -> None:
        self._weights = weights
        self._parameter = parameter

    @property
    def shape(self) -> tuple[int, ...]:
        return self._parameter.shape

    @property
    def data(self) -> Array:
        return self._weights.array(self._parameter)

    def reshape(self, *shape: int) -> None:
        if shape != self.shape:
            raise InvalidError(f'layer "{self._parameter.layer}": the prototxt makes this blob {self.shape}')
