"""Talk to one worker without ever blocking on it, and hold it to the limits."""

import contextlib
import itertools
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from grader import protocol
from grader.evidence import Failure
from grader.launch import Child
from grader.rubric import Limits

Message = dict[str, Any] | bytes
CHECK_EVERY = 0.1  # seconds
MAX_THREADS, MAX_NEW_FILES, KEPT_OUTPUT = 1000, 500, 2000


def bad_reply() -> Failure:
    return Failure(
        "bad_reply",
        "The model's process sent the grader something other than predictions. Remove any code "
        "that writes to file descriptors or alters the grader.",
    )


class Supervisor:
    """One thread serves each of the worker's three pipes; the caller waits in receive()."""

    def __init__(self, child: Child, limits: Limits) -> None:
        self.child, self.limits = child, limits
        self.max_reply = 0  # no reply is longer than the longest request
        self.process = psutil.Process(child.pid)
        self.descendants: set[psutil.Process] = set()
        self.outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.inbox: queue.Queue[Message | Exception] = queue.Queue(maxsize=64)
        self.printed, self.output = 0, b""
        self.output_ended = threading.Event()
        self.exit_code: int | None = None
        self.started: float | None = None  # the limits apply from start_clock() on
        self.next_check = 0.0
        self.checks = itertools.count()
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # room for whole batches saves switching threads
                for pipe in (child.requests, child.replies):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
        self.threads = [self._spawn(job) for job in (self._write, self._read, self._drain)]

    @staticmethod
    def _spawn(job: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=job, daemon=True)
        thread.start()
        return thread

    def _write(self) -> None:
        with contextlib.suppress(OSError), self.child.requests as pipe:
            while (message := self.outbox.get()) is not None:
                protocol.send(pipe, message)

    def _read(self) -> None:
        with self.child.replies as pipe:
            try:
                while self.exit_code is None:
                    self.inbox.put(protocol.receive(pipe, lambda: self.max_reply))
            except (EOFError, OSError, ValueError) as error:
                self.inbox.put(error)

    def _drain(self) -> None:
        with contextlib.suppress(OSError), self.child.output as pipe:
            while block := os.read(pipe.fileno(), 1 << 16):
                self.printed += len(block)
                before, mark, _ = (self.output + block).partition(protocol.END_OF_OUTPUT)
                if not self.output_ended.is_set():
                    self.output = before[-KEPT_OUTPUT:]
                if mark:
                    self.output_ended.set()
        self.output_ended.set()

    def output_so_far(self) -> bytes:
        """The end of what the worker has printed. Anything later is counted but not kept."""
        if self.exit_code is None:  # some of it may still be in the pipe
            self.send({"mark": True})
            self.output_ended.wait(timeout=5)
        self.output_ended.set()
        return self.output

    def send(self, message: Message) -> None:
        self.max_reply = max(self.max_reply, len(message))
        self.outbox.put(message)

    def start_clock(self, stage: Path) -> None:
        """Python and torch are up. What the worker takes from here on is the submission's."""
        self.stage = stage
        self._find_descendants()  # on Windows, the real Python is one
        self.base_memory = self._memory()
        self.base_files, self.base_bytes = self._disk(self.limits.files * 2)
        self.started = time.monotonic()

    def _find_descendants(self) -> None:
        with contextlib.suppress(psutil.Error):
            self.descendants.update(self.process.children(recursive=True))

    def _memory(self) -> int:
        total = 0
        for process in (self.process, *self.descendants):
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def _disk(self, most: int) -> tuple[int, int]:
        """How many entries the worker's folder has, counted up to `most`, and their size."""
        files = size = 0
        folders = [str(self.stage)]
        while folders and files <= most:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in itertools.islice(entries, most + 1):
                    files, size = files + 1, size + entry.stat(follow_symlinks=False).st_size
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        return files, size

    def _check_limits(self, waited: float, running: float) -> None:
        limits = self.limits
        if waited > limits.stall_seconds or running > limits.seconds:
            raise Failure(
                "timeout",
                f"The model ran out of time: it has {limits.stall_seconds:g} s to load or to "
                f"answer one batch, and {limits.seconds:g} s in all. Look for an endless loop "
                "or for training that starts on import, or do less work at full resolution.",
            )
        threads = 0
        if next(self.checks) % 5 == 0:  # these take longer
            self._find_descendants()
            with contextlib.suppress(psutil.Error):
                threads = self.process.num_threads()
            files, size = self._disk(self.base_files + MAX_NEW_FILES)
            too_many = files > self.base_files + MAX_NEW_FILES
            if too_many or size > self.base_bytes + limits.output_mb * 2**20:
                raise Failure("too_much_output", "The model keeps writing files. Remove that code.")
        if self._memory() - self.base_memory > limits.memory_mb * 2**20 or threads > MAX_THREADS:
            raise Failure(
                "out_of_memory",
                f"The model used more than {limits.memory_mb:g} MB of memory. Look for a list that "
                "keeps growing, or use fewer channels at full resolution.",
            )
        if self.printed > limits.output_mb * 2**20:
            message = f"The model printed more than {limits.output_mb:g} MB. Remove the print()."
            raise Failure("too_much_output", message)

    def _has_ended(self) -> bool:
        try:
            return self.process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True

    def _crash(self) -> Failure:
        code = self.stop()
        if sys.platform != "win32" and code == -signal.SIGKILL:
            message = "The model's process was killed, most likely for the memory that it took."
            return Failure("out_of_memory", f"{message} Use fewer channels at full resolution.")
        return Failure(
            "crash",
            f"The model's process ended without an answer (exit code {code}). Remove any "
            "os._exit() or native code, and check that python -m homework.test runs.",
        )

    def receive(self) -> Message:
        """The worker's next message. A broken limit, a crash or nonsense raises Failure."""
        since, ended = time.monotonic(), False
        while True:
            now = time.monotonic()
            if self.started is not None and now >= self.next_check:
                self.next_check = now + CHECK_EVERY
                self._check_limits(now - since, now - self.started)
            try:
                message = self.inbox.get(timeout=1 if ended else CHECK_EVERY)
            except queue.Empty:
                if ended:  # and yet the pipe is open: a process that it started holds it
                    raise self._crash() from None
                ended = self._has_ended()
                continue
            if isinstance(message, ValueError):
                raise bad_reply()
            if isinstance(message, Exception):
                for _ in range(100):  # let it finish dying, so that the exit code is its own
                    if self._has_ended():
                        raise self._crash()
                    time.sleep(0.02)
                raise bad_reply()
            return message

    def stop(self) -> int:
        """End the worker and all that it started. Returns its exit code."""
        if self.exit_code is None:
            self._find_descendants()
            self.exit_code = self.child.stop()
            for process in self.descendants:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self.outbox.put(None)
            while not self.inbox.empty():  # frees the reader if it waits for room
                self.inbox.get()
            for thread in self.threads:
                thread.join(timeout=1)
        return self.exit_code
