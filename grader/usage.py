"""How much time and memory a worker has used."""

import re
import sys
import time
from pathlib import Path

import psutil


def cpu_time(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def peak_memory(process: psutil.Process) -> int:
    """The peak so far where the system keeps it, without files that it can read again."""
    memory = process.memory_info()
    if sys.platform != "linux":
        return int(getattr(memory, "peak_pagefile", memory.rss))
    found = re.search(rb"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_bytes())
    return max((1024 * int(found[1]) if found else memory.rss) - memory.shared, 0)


class Clock:
    """The time that a worker is charged: its CPU time, and what it spends asleep with work to do.

    Waiting for a core is free, and so is a suspension of the worker or of the whole machine.
    """

    def __init__(self, cpu: float) -> None:
        self.cpu, self.wall = cpu, time.monotonic()
        self.used = self.waited = 0.0  # as charged, and by the clock
        self.at_answer = (0.0, 0.0)  # both, when the last answer came
        self.idle_checks = 0

    def tick(self, cpu: float, status: str, is_awaited: bool) -> None:
        wall = time.monotonic()
        passed, computed = wall - self.wall, max(cpu - self.cpu, 0)
        self.cpu, self.wall = max(cpu, self.cpu), wall
        self.used += min(computed, passed)  # a second thread costs no more
        idle = is_awaited and not computed and status == psutil.STATUS_SLEEPING
        self.idle_checks = self.idle_checks + 1 if idle else 0
        if passed < 1:  # or else the grader was suspended too
            self.used += passed * (self.idle_checks > 2)
            self.waited += passed * is_awaited
