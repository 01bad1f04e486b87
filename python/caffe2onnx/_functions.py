"""The jobs that go from files to files."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from . import _native
from ._errors import UsageError
from ._options import Array, Options, Source, StrPath, Target, floats
from ._reports import Summary, Verification, summary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack


@overload
def convert(prototxt: Source, caffemodel: Source, output: None = None, **options: Unpack[Options]) -> bytes: ...
@overload
def convert(prototxt: Source, caffemodel: Source, output: StrPath, **options: Unpack[Options]) -> Summary: ...
def convert(
    prototxt: Source, caffemodel: Source, output: StrPath | None = None, **options: Unpack[Options]
) -> bytes | Summary:
    """Converts a Caffe model to ONNX. Writes `output`, whole or not at all, or else returns the model as bytes.

    Either file may be given as a path, or as the bytes that it holds.
    The options are the command's: `input_shape=("N", 3, "H", "W")`, `mean=[104, 117, 123]`, `opset=17`, ...
    What the command prints as a note is issued as a `Note` warning.
    """
    if output is not None:
        return summary(_native.convert(prototxt, caffemodel, output, options))
    model, report = _native.convert_to_bytes(prototxt, caffemodel, options)
    summary(report)
    return model


def rewrite(
    input: StrPath,
    output: StrPath,
    passes: str | Sequence[str] | None = None,
    *,
    target: Target | None = None,
    keep_nms: bool = False,
    verify: bool = False,
    tolerance: float | None = None,
    rename: Mapping[str, str] | None = None,
) -> Summary:
    """Runs passes on any ONNX file: the default ones, or those named.

    With `target`, the passes that this tool needs run too, and what it would get wrong is refused.
    With `verify`, the result is written only if it computes what the original does.
    `rename` maps names of inputs and outputs to new ones.
    """
    keywords = {"passes": passes, "verify": verify, "tolerance": tolerance, "rename": rename}
    return summary(_native.rewrite(input, output, {**keywords, "target": target, "keep_nms": keep_nms}))


def verify(
    prototxt: StrPath,
    caffemodel: StrPath,
    onnx: StrPath,
    *,
    feed: StrPath | Mapping[str, StrPath] | None = None,
    expect: StrPath | Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Options],
) -> Verification:
    """Compares an ONNX file with the literal translation of its Caffe model, or with the blobs in `expect`.

    `expect` is an .npz file or a mapping of arrays, with the inputs among them.
    `feed` names input files in place of random values. Give the options that the conversion had.
    """
    files: list[tuple[str | None, StrPath]] = []
    if feed is not None:
        files.extend(feed.items() if isinstance(feed, Mapping) else [(None, feed)])
    expected = [(name, floats(values)) for name, values in expect.items()] if isinstance(expect, Mapping) else expect
    passed, report, details = _native.verify([prototxt, caffemodel, onnx], files, expected, options)
    return Verification(passed, report, json.loads(details)["tensors"])


def inspect(file: StrPath, caffemodel: StrPath | None = None, **options: Unpack[Options]) -> dict[str, Any]:
    """What `caffe2onnx inspect --json` says of a prototxt, a caffemodel, both, a mean file or an ONNX file."""
    found: list[dict[str, Any]] = json.loads(
        _native.inspect([file] if caffemodel is None else [file, caffemodel], options)
    )
    if len(found) > 1:
        raise UsageError("two files must be a prototxt and its caffemodel")
    for layer in found[0]["layers"]:
        layer["problem"] = layer["problem"] and _native.spell(layer["problem"])
    return found[0]


def read_mean(path: StrPath) -> Array:
    """Reads a .binaryproto or .npy mean file. An image comes back as channels x height x width."""
    return _native.read_mean(path)
