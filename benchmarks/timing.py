"""Time a whole process, and watch the memory of everything that it starts."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

PROJECT = Path(__file__).parents[1]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak over all its processes, with shared pages counted once


def start(
    *arguments: object, cwd: Path, log: int = subprocess.DEVNULL
) -> "subprocess.Popen[bytes]":
    settings = {**os.environ, "PYTHONPATH": str(PROJECT)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, env=settings, stdout=log, stderr=log)


def _memory(root: psutil.Process) -> float:
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            total += process.memory_full_info().pss
    return total / 2**20


def python(*arguments: object, cwd: Path, watch: bool = False, may_fail: bool = False) -> Cost:
    """Run Python with these arguments. Watching memory needs Linux, and costs a little time."""
    with tempfile.TemporaryFile() as log:
        began, peak = time.perf_counter(), 0.0
        process = start(*arguments, cwd=cwd, log=log.fileno())
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                pause = min(0.01 + (time.perf_counter() - began) / 10, 0.2)  # short runs too
                process.wait(pause if watch else None)
            if process.returncode is None:
                peak = max(peak, _memory(psutil.Process(process.pid)))
        seconds = time.perf_counter() - began
        if process.returncode > may_fail or process.returncode < 0:
            log.seek(0)
            sys.exit(f"{arguments} failed:\n{log.read().decode()[-2000:]}")
    return Cost(seconds, peak)
