"""What this computer offers: cores, threads and processes."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from upconv.errors import UserError

T = TypeVar("T")
R = TypeVar("R")
MAX_WORKERS = 8  # decoding and drawing gain little from more


def core_count() -> int:
    """The cores that this process may use, which in a container can be few of the machine's."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like map(), on several threads. It works in parts, so that memory stays flat."""
    workers, waiting = min(core_count(), MAX_WORKERS), iter(items)
    with ThreadPoolExecutor(workers) as pool:
        while part := list(islice(waiting, 16 * workers)):
            yield from pool.map(function, part)


def _start_worker() -> None:
    """A worker leaves Ctrl-C to its parent, and ends if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def end_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def process_map(
    function: Callable[[T], R], items: Iterable[T], processes: int | None = None
) -> Iterator[R]:
    """Like map(), on several new processes."""
    count, spawn = processes or min(core_count(), MAX_WORKERS), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, spawn, _start_worker) as pool:
        try:
            yield from pool.map(function, items)
        except BrokenExecutor as error:
            raise UserError(
                "A worker process was killed, perhaps for lack of memory. Run the command again."
            ) from error
        except BaseException:
            for worker in multiprocessing.active_children():  # do not wait for their jobs
                worker.kill()
            raise


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. By default each large tensor gets fresh, zeroed pages."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)
