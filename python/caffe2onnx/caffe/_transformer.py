"""pycaffe's `Transformer`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import UsageError
from .._options import Array
from ._resize import resize_image


class Transformer:
    """Turns pictures into a net's inputs, whose shapes `inputs` gives by name.

    The steps are: resize, transpose, swap the channels, multiply by the raw scale, subtract the mean, and multiply by
    the input scale.
    """

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, NDArray[Any]] = {}
        self.input_scale: dict[str, float] = {}

    def _shape(self, name: str) -> tuple[int, ...]:
        if name not in self.inputs:
            raise UsageError(f"{name!r} is not among the inputs, {list(self.inputs)}")
        return tuple(self.inputs[name])

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """`(2, 0, 1)` turns height x width x channels into Caffe's order."""
        if len(order) != len(self._shape(in_)) - 1:
            raise UsageError(f"the order {order} does not fit one item of {self._shape(in_)}")
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """`(2, 1, 0)` turns RGB into BGR."""
        if len(order) != self._shape(in_)[1]:
            raise UsageError(f"the order {order} does not fit the channels of {self._shape(in_)}")
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """255 suits a net that was trained on bytes, since `load_image` gives values up to 1."""
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: NDArray[Any]) -> None:
        """One value for each channel, or an image of the input's size."""
        item = self._shape(in_)[1:]
        mean = np.asarray(mean)
        if mean.shape == item[:1]:
            mean = mean.reshape(-1, 1, 1)
        elif item not in (mean.shape, (1, *mean.shape)):
            advice = "mean.mean(axis=(1, 2)) gives one value for each channel"
            raise UsageError(f"the mean is {mean.shape}, but one item of the input is {item}; {advice}")
        self.mean[in_] = mean

    def set_input_scale(self, in_: str, scale: float) -> None:
        """The factor that comes after the mean."""
        self._shape(in_)
        self.input_scale[in_] = scale

    def preprocess(self, in_: str, data: NDArray[Any]) -> Array:
        """One item of the input, from a height x width x channels picture, which stays as it is."""
        size = self._shape(in_)[2:]
        values = np.array(data, np.float32)
        if values.shape[:2] != size:
            values = resize_image(values, size)
        if in_ in self.transpose:
            values = values.transpose(self.transpose[in_])
        if in_ in self.channel_swap:
            values = values[list(self.channel_swap[in_])]
        values *= self.raw_scale.get(in_, 1)
        values -= self.mean.get(in_, 0)
        values *= self.input_scale.get(in_, 1)
        return values

    def deprocess(self, in_: str, data: NDArray[Any]) -> NDArray[Any]:
        """The picture for one item of the input, but for its size."""
        item = self._shape(in_)[1:]
        values = np.array(data).squeeze()
        if item[0] == 1 and in_ in self.transpose:
            values = values[np.newaxis]
        values /= self.input_scale.get(in_, 1)
        values += self.mean.get(in_, 0)
        values /= self.raw_scale.get(in_, 1)
        if in_ in self.channel_swap:
            values = values[np.argsort(self.channel_swap[in_])]
        if in_ in self.transpose:
            values = values.transpose(np.argsort(self.transpose[in_]))
        return values
