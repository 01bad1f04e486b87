"""Blobs, whose `data` is the net's own memory."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from .._errors import UsageError
from .._options import Array
from ._absent import refuse


class Blob(ABC):
    """An array of a net. Writes to `data` reach the net, and the net's results show in it."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def data(self) -> Array: ...

    @abstractmethod
    def reshape(self, *shape: int) -> None: ...

    @property
    def diff(self) -> NoReturn:
        refuse("a blob's diff")

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def num(self) -> int:
        return self._size(0)

    @property
    def channels(self) -> int:
        return self._size(1)

    @property
    def height(self) -> int:
        return self._size(2)

    @property
    def width(self) -> int:
        return self._size(3)

    def _size(self, axis: int) -> int:
        shape = self.shape
        return shape[axis] if axis < len(shape) else 1

    def __repr__(self) -> str:
        return f"<Blob {self.shape}>"


class Activation(Blob):
    """A blob between layers. As in Caffe, it keeps its memory until it has to grow."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._memory: Array = np.zeros(0, np.float32)
        # Once the script has seen the memory, every pass must fill it.
        self.is_seen = False
        # Brings the values of the last pass, if that left them out.
        self.compute: Callable[[], None] | None = None

    def _catch_up(self) -> None:
        if self.compute is not None:
            self.compute()

    @property
    def shape(self) -> tuple[int, ...]:
        self._catch_up()
        return self._shape

    @property
    def data(self) -> Array:
        self.is_seen = True
        return self.values()

    def values(self) -> Array:
        """`data`, for the net itself."""
        count = self.count
        if count > self._memory.size:
            self._memory = np.zeros(count, np.float32)
        return self._memory[:count].reshape(self._shape)

    def reshape(self, *shape: int) -> None:
        sizes = tuple(operator.index(size) for size in shape)
        if any(size < 0 for size in sizes):
            raise UsageError(f"a blob cannot have the shape {sizes}")
        self._catch_up()
        self._shape = sizes

    def store(self, values: Array) -> None:
        """Takes a result, which nothing else refers to."""
        self.compute = None
        self._shape = values.shape
        if self.is_seen and values.size <= self._memory.size:
            self.values()[...] = values
        else:
            self._memory = values.ravel()
