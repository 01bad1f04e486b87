"""The types of the arguments.

NumPy is imported only when an array is given: it takes longer to load than most conversions take.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

from ._own_layers import LayerFunction

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

StrPath: TypeAlias = "str | os.PathLike[str]"
# A file, or what it holds.
Source: TypeAlias = "StrPath | bytes | bytearray | memoryview | NDArray[np.uint8]"
Array: TypeAlias = "NDArray[np.float32]"
Shape: TypeAlias = "str | Sequence[int | str]"
Target: TypeAlias = Literal["opencv4", "ncnn", "mnn", "tensorrt", "rknn", "litert"]


class Options(TypedDict, total=False):
    """The options of the command, with underscores for hyphens. See docs/options.md."""

    input_shape: Shape | Mapping[str, Shape]
    dynamic: bool
    inputs: str | Sequence[str]
    outputs: str | Sequence[str]
    phase: Literal["test", "train"]
    stage: str | Sequence[str]
    level: int
    set_weight: Mapping[str, StrPath | ArrayLike]
    ignore_field: str | Sequence[str]
    dialect: Literal["faceboxes", "openvino", "darknet"]
    variant: Mapping[str, str]
    alias: Mapping[str, str]
    layer: LayerFunction | Mapping[str, StrPath | LayerFunction]
    proposal_pre_nms: int
    proposal_post_nms: int
    proposal_nms_threshold: float
    proposal_min_size: float
    mean: StrPath | ArrayLike
    scale: float | Sequence[float]
    rgb: bool
    input_layout: Literal["nchw", "nhwc"]
    input_type: Literal["float32", "uint8"]
    preprocess: str | Sequence[str]
    no_nms: bool
    rename: Mapping[str, str]
    target: Target
    keep_nms: bool
    opset: int
    fp16: bool
    half: bool
    external_data: bool
    no_optimize: bool
    passes: str | Sequence[str]
    verify: bool
    tolerance: float


def floats(values: ArrayLike) -> Array:
    import numpy as np

    return np.require(values, np.float32, ["ALIGNED", "ENSUREARRAY"])


def suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    return "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1))
