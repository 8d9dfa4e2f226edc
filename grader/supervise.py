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

import psutil

from grader import protocol
from grader.evidence import Failure, MachineFault
from grader.launch import Child
from grader.protocol import Message
from grader.rubric import Limits
from grader.usage import Clock, cpu_time, peak_memory

CHECK_EVERY = 0.1  # seconds
BACKSTOP = 5  # times a limit on CPU time, by the clock: beyond that, the machine is too busy
OUTSIDE_SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
MAX_THREADS, MAX_NEW_FILES, KEPT_OUTPUT = 1000, 500, 2000


def bad_reply() -> Failure:
    return Failure(
        "bad_reply",
        "The model's process sent the grader something other than predictions. Remove any code "
        "that writes to file descriptors or alters the grader.",
    )


class Supervisor:
    """One thread serves each of the worker's three pipes; the caller waits in receive()."""

    def __init__(self, child: Child, limits: Limits, stage: Path) -> None:
        self.child, self.limits, self.stage = child, limits, stage
        self.base_files, self.base_bytes = self._disk(limits.files * 2)
        self.max_reply = 0  # no reply is longer than the longest request
        self.process = psutil.Process(child.pid)
        self.descendants: set[psutil.Process] = set()
        self.outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.inbox: queue.Queue[Message | Exception] = queue.Queue(maxsize=64)
        self.printed, self.output = 0, b""
        self.output_ended = threading.Event()
        self.exit_code: int | None = None
        self.clock: Clock | None = None  # the limits apply from start_clock() on
        self.next_check = 0.0
        self.base_memory = self.peak_memory = self.peak_at_exit = 0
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
            self.send(protocol.Mark())
            self.output_ended.wait(timeout=5)
        self.output_ended.set()
        return self.output

    def send(self, message: Message) -> None:
        if isinstance(message, bytes):
            self.max_reply = max(self.max_reply, len(message))
        self.outbox.put(message)

    def start_clock(self, ready: protocol.Ready) -> None:
        """Python and torch are up. What the worker takes from here on is the submission's."""
        self._find_descendants()  # on Windows, the real Python is one
        self.base_memory, self.clock = ready.memory, Clock(ready.cpu_seconds)

    @property
    def cpu_seconds(self) -> float:
        return self.clock.used if self.clock else 0

    def _find_descendants(self) -> None:
        with contextlib.suppress(psutil.Error):
            self.descendants.update(self.process.children(recursive=True))

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in (self.process, *self.descendants):
            with contextlib.suppress(psutil.Error, OSError):
                total += measure(process)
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

    def _status(self) -> str:
        try:
            return self.process.status()
        except psutil.Error:
            return psutil.STATUS_ZOMBIE

    def _out_of_memory(self) -> Failure:
        return Failure(
            "out_of_memory",
            f"The model used more than {self.limits.memory_mb:g} MB of memory. Look for a list "
            "that keeps growing, or use fewer channels at full resolution.",
        )

    def check_limits(self, is_awaited: bool = False) -> None:
        if (clock := self.clock) is None:
            return
        limits = self.limits
        clock.tick(self._sum(cpu_time), self._status(), is_awaited)
        used, waited = clock.used - clock.at_answer[0], clock.waited - clock.at_answer[1]
        if used > limits.stall_seconds or clock.used > limits.seconds:
            raise Failure(
                "timeout",
                f"The model ran out of time. It has at most {limits.stall_seconds:g} s to load, "
                f"{limits.stall_seconds:g} s for each batch, and {limits.seconds:g} s in all. Look "
                "for an endless loop or for training that starts on import, or do less work at "
                "full resolution.",
            )
        if max(waited / limits.stall_seconds, clock.waited / limits.seconds) > BACKSTOP:
            raise MachineFault(
                "The model's process got too little CPU time to finish. Run the command again "
                "when the machine is less busy."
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
        self.peak_memory = max(self.peak_memory, int(self._sum(peak_memory)) - self.base_memory)
        if self.peak_memory > limits.memory_mb * 2**20 or threads > MAX_THREADS:
            raise self._out_of_memory()
        if self.printed > limits.output_mb * 2**20:
            message = f"The model printed more than {limits.output_mb:g} MB. Remove the print()."
            raise Failure("too_much_output", message)

    def _has_ended(self) -> bool:
        return self._status() == psutil.STATUS_ZOMBIE

    def _crash(self) -> Exception:
        code = self.stop()
        if self.clock and self.peak_at_exit - self.base_memory > self.limits.memory_mb * 2**20:
            return self._out_of_memory()
        if any(-code == getattr(signal, name, None) for name in OUTSIDE_SIGNALS):
            return MachineFault(
                "The model's process was killed from outside, perhaps because the machine ran out "
                "of memory. Run the command again."
            )
        return Failure(
            "crash",
            f"The model's process ended without an answer (exit code {code}). Remove any "
            "os._exit() or native code, and check that python -m homework.test runs.",
        )

    def receive(self) -> Message:
        """The worker's next message. A broken limit, a crash or nonsense raises Failure."""
        ended = waiting = False
        while True:
            if (now := time.monotonic()) >= self.next_check:
                self.next_check = now + CHECK_EVERY
                self.check_limits(waiting)
            waiting = True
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
            if self.clock:
                self.clock.at_answer = self.clock.used, self.clock.waited
            return message

    def stop(self) -> int:
        """End the worker and all that it started. Returns its exit code."""
        if self.exit_code is None:
            self._find_descendants()
            self.exit_code = -1  # stands if the launcher itself has been killed
            self.outbox.put(None)
            self.exit_code, self.peak_at_exit = self.child.stop()
            for process in self.descendants:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            while not self.inbox.empty():  # frees the reader if it waits for room
                self.inbox.get()
            for thread in self.threads:
                thread.join(timeout=1)
        return self.exit_code
