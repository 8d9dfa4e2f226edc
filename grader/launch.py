"""Start worker processes: a plain one for local grading, confined ones for official grading."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from grader import protocol
from grader.evidence import MachineFault
from upconv.errors import UserError

PROJECT = Path(__file__).parents[1]
TRUST = "If you trust every submission as you trust your own code, add --trust."
SETTINGS = {
    "CUDA_VISIBLE_DEVICES": "",  # the same arithmetic, and the same errors, on every machine
    "TORCHDYNAMO_DISABLE": "1",  # a model that calls torch.compile runs without a compiler
    "MPLBACKEND": "Agg",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "passive",  # idle threads that spin would take a core from the decoding
}


class CannotConfine(UserError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"Cannot confine submissions here: {reason.rstrip('.')}. {TRUST}")


@dataclass(frozen=True)
class Child:
    pid: int
    requests: IO[bytes]
    replies: IO[bytes]
    output: IO[bytes]
    stop: Callable[[], tuple[int, int]]  # kills it; gives its exit code and peak memory, or 0


def _command(module: str) -> list[str]:
    """Python with our packages, but without the current folder, where a submission may lie."""
    packages = [path for path in sys.path if path and Path(path).resolve() != Path.cwd().resolve()]
    code = (
        "import gc, json, sys; sys.path[:] = json.loads(sys.argv[2]); gc.disable(); "
        f"from grader.worker.{module} import main; del sys.path[0]; "
        "gc.freeze(); gc.enable(); main()"  # torch's own objects need never be searched for garbage
    )
    paths = json.dumps([str(PROJECT), *packages])
    flags = "-IB" if sys.dont_write_bytecode else "-I"
    return [sys.executable, flags, "-X", "utf8", "-c", code, str(os.getpid()), paths]


class Launcher:
    """Starts each worker as a new Python, with all of the user's rights."""

    secrets: list[str] | None = None

    def __init__(self, threads: int | None = None, rehearsal: bool = False) -> None:
        self.threads, self.rehearsal = threads, rehearsal

    def job(self, stage: Path, name: str, **work: Any) -> protocol.Job:
        return protocol.Job(str(stage), name, self.threads, self.secrets, self.rehearsal, **work)

    def start(self, training: bool = False) -> Child:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            _command("serve"),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**os.environ, **SETTINGS},
            start_new_session=True,
        )

        def stop() -> tuple[int, int]:
            if sys.platform != "win32":
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            return process.wait(), 0

        assert process.stdin and process.stdout and process.stderr
        return Child(process.pid, process.stdin, process.stdout, process.stderr, stop)

    def close(self) -> None:
        """Each worker has been stopped already."""


class ConfinedLauncher(Launcher):
    """Forks one confined worker at a time. Use it from one thread, which must outlive it."""

    def __init__(
        self, secrets: Sequence[Path], threads: int | None = None, rehearsal: bool = False
    ) -> None:
        if sys.platform != "linux":
            raise CannotConfine("that needs Linux, and WSL 2 will do")
        super().__init__(threads, rehearsal)
        self.secrets = [str(path.resolve()) for path in secrets]
        self.server: subprocess.Popen[bytes] | None = None

    def _start_server(self) -> None:
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with tempfile.TemporaryFile() as log:
            with theirs:
                self.server = subprocess.Popen(
                    _command("forkserver"),
                    stdin=theirs.fileno(),
                    stdout=log,
                    stderr=log,
                    env=SETTINGS,
                    cwd="/",
                    start_new_session=True,
                )
            if not self.control.recv(16):
                log.seek(0)
                reason = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise CannotConfine(reason)

    def _ask(self, word: bytes, pipes: Sequence[int] = ()) -> list[int]:
        with contextlib.suppress(OSError):
            socket.send_fds(self.control, [word], pipes)
            if answer := self.control.recv(64):
                return [int(number) for number in answer.split()]
        self.close()  # the next start() begins a new one
        raise MachineFault("The grader's helper process was killed. Run the command again.")

    def start(self, training: bool = False) -> Child:
        if self.server is None:
            self._start_server()
        (their_in, requests), (replies, their_out), (output, their_err) = (os.pipe() for _ in "012")
        theirs = [their_in, their_out, their_err]
        ours = os.fdopen(requests, "wb"), os.fdopen(replies, "rb"), os.fdopen(output, "rb")
        try:
            (pid,) = self._ask(b"train" if training else b"score", theirs)
        finally:
            for pipe in theirs:
                os.close(pipe)

        def stop() -> tuple[int, int]:
            code, peak = self._ask(b"stop")
            return code, peak

        return Child(pid, *ours, stop)

    def close(self) -> None:
        if self.server is not None:
            self.control.close()
            self.server.kill()
            self.server.wait()
            self.server = None
