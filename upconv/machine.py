"""What this computer offers."""

import os
import sys


def core_count() -> int:
    """The cores that this process may use, which in a container can be few of the machine's."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
