"""Turns keyword arguments into the command's words, so that both are read by the same code.

NumPy is imported only when an array is given: it takes longer to load than most conversions take.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

StrPath: TypeAlias = "str | os.PathLike[str]"
Array: TypeAlias = "NDArray[np.float32]"
Shape: TypeAlias = "str | Sequence[int | str]"
Request: TypeAlias = "tuple[list[str], Array | None, list[tuple[str, Array]]]"


class Options(TypedDict, total=False):
    """The options of the command, with underscores for hyphens. See docs/options.md."""

    input_shape: Shape | Mapping[str, Shape]
    inputs: str | Sequence[str]
    outputs: str | Sequence[str]
    phase: Literal["test", "train"]
    stage: str | Sequence[str]
    level: int
    set_weight: Mapping[str, StrPath | ArrayLike]
    ignore_field: str | Sequence[str]
    dialect: Literal["faceboxes", "openvino", "darknet"]
    alias: Mapping[str, str]
    layer: Mapping[str, StrPath]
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
    opset: int
    fp16: bool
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


def _is_text(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _text(value: Any) -> str:
    if _is_text(value):
        return os.fsdecode(value)
    return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)


def _words(name: str, value: object) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        yield from (f"{flag}={key}={_text(item)}" for key, item in value.items())
    elif value is not False and value is not None and _text(value):
        yield f"{flag}={_text(value)}"


def request(options: Mapping[str, Any]) -> Request:
    for name in sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"unexpected option {name!r}{suggestion(name, Options.__annotations__)}")
    plain = dict(options)
    mean = floats(plain.pop("mean")) if plain.get("mean") is not None and not _is_text(plain["mean"]) else None
    weights = dict(plain.get("set_weight") or {})
    plain["set_weight"] = {key: path for key, path in weights.items() if _is_text(path)}
    arrays = [(key, floats(values)) for key, values in weights.items() if not _is_text(values)]
    return [word for name, value in plain.items() for word in _words(name, value)], mean, arrays
