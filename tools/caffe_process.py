"""Calls Caffe in a child process, since it aborts on any net that it does not like. Runs on Python 3.6."""

import multiprocessing
import os
from typing import Callable, Optional, TypeVar

os.environ.setdefault("GLOG_minloglevel", "3")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import caffe

__all__ = ["attempt", "caffe"]

T = TypeVar("T")


def attempt(work: Callable[[], T]) -> Optional[T]:
    """What `work` returns, or None if it takes the process down."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sender.send(work())

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        result: T = receiver.recv()
        return result
    except EOFError:
        return None
    finally:
        process.join()
