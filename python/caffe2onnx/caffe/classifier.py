"""pycaffe's `Classifier`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._options import Array, Source
from . import io
from ._net import TEST, Net


class Classifier(Net):
    """A net that resizes, crops and preprocesses pictures itself. Pictures are resized to `image_dims` first."""

    def __init__(
        self,
        model_file: Source,
        pretrained_file: Source,
        image_dims: Sequence[int] | None = None,
        mean: NDArray[Any] | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, TEST)
        name = self.inputs[0]
        shape = self.blobs[name].shape
        self.crop_dims = np.array(shape[2:])
        self.image_dims = image_dims if image_dims is not None and len(image_dims) else shape[2:]
        self.transformer = io.Transformer({name: shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)

    def predict(self, inputs: Sequence[NDArray[Any]], oversample: bool = True) -> Array:
        """The first output for each picture: its mean over ten crops, or without `oversample` the middle crop's."""
        pictures = [io.resize_image(picture, self.image_dims) for picture in inputs]
        crops = io.oversample(pictures, self.crop_dims.tolist())
        if not oversample:
            crops = crops[io.MIDDLE_CROP :: io.CROPS]
        name = self.inputs[0]
        batch = np.stack([self.transformer.preprocess(name, crop) for crop in crops])
        scores = self.forward_all(None, **{name: batch})[self.outputs[0]]
        if oversample:
            scores = scores.reshape(len(pictures), io.CROPS, -1).mean(axis=1)
        return scores
