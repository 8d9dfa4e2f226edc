"""What this computer offers."""

import ctypes
import multiprocessing.pool
import os
import signal
import sys


def core_count() -> int:
    """The cores that this process may use, which in a container can be few of the machine's."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def process_pool(processes: int, start: str | None = None) -> multiprocessing.pool.Pool:
    """Its processes ignore Ctrl-C: the parent stops them, and only it says so."""
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
    return multiprocessing.get_context(start).Pool(processes, signal.signal, ignore_ctrl_c)


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. By default each large tensor gets fresh, zeroed pages."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)
