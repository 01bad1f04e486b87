"""The exceptions. Each is an `Error`, and also the built-in exception that Python would raise in its place."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from typing import Any, NamedTuple


class Problem(NamedTuple):
    """One thing that is wrong, and as much as is known of where."""

    cause: str
    remedy: str | None
    layer: str | None
    file: str | None
    line: int | None


class Error(Exception):
    """A job failed. `problems` has the parts of the message."""

    problems: Sequence[Problem] = ()


class InvalidError(Error, ValueError):
    """A file or an array is malformed, or does not fit the rest of the model."""


class UnsupportedError(Error):
    """The model may be valid, but it has something that cannot be converted or run exactly."""


class UsageError(Error, ValueError):
    """An argument is bad, or options contradict each other."""


class MismatchError(Error):
    """With `verify=True`, the results were not found to agree."""


class FileError(Error, OSError):
    """A file cannot be read or written. It has `errno` and `filename`, where they are known."""

    def __str__(self) -> str:
        return Exception.__str__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # OSError keeps these three outside `__dict__`, and would pickle them as arguments.
        system = {"errno": self.errno, "strerror": self.strerror, "filename": self.filename}
        return type(self), self.args, {**vars(self), **system}


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder does not exist."""


class ForbiddenFileError(FileError, PermissionError):
    """The permissions keep a file from being read or written."""


class IsAFolderError(FileError, IsADirectoryError):
    """A path leads to a folder, where a file is needed."""


class NotAFolderError(FileError, NotADirectoryError):
    """A path leads through a file, where a folder is needed."""


_BY_KIND: dict[str, type[Error]] = {
    "Io": FileError,
    "Invalid": InvalidError,
    "Unsupported": UnsupportedError,
    "Usage": UsageError,
    "Mismatch": MismatchError,
}
_BY_ERRNO: dict[int | None, type[FileError]] = {
    errno.ENOENT: MissingFileError,
    errno.EACCES: ForbiddenFileError,
    errno.EPERM: ForbiddenFileError,
    errno.EISDIR: IsAFolderError,
    errno.ENOTDIR: NotAFolderError,
}


def from_library(message: str, kind: str, problems: Sequence[tuple[Any, ...]], system_code: int | None) -> Error:
    """The exception for an error of the Rust library."""
    error = _BY_KIND.get(kind, Error)(message)
    if system_code is not None:
        # On Windows the code is no errno, and OSError translates it when it comes fourth.
        number = OSError(system_code, "", None, system_code).errno
        error = _BY_ERRNO.get(number, FileError)(message)
        error.errno = number
        error.strerror = os.strerror(number or 0)
    error.problems = [Problem(*fields) for fields in problems]
    if isinstance(error, FileError):
        error.filename = error.problems[0].file
    return error
