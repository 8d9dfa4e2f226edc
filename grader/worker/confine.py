"""Lock this process in before it runs submitted code. Linux only.

Landlock decides which files it may open. A seccomp filter allows only the system calls that
computing needs, which rules out sockets, new processes and signals to other processes.
"""

import contextlib
import ctypes
import errno
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

assert sys.platform == "linux"
import resource  # noqa: E402

import landlock  # noqa: E402
import pyseccomp as seccomp  # noqa: E402

from grader.worker.guard import solution_paths  # noqa: E402

ALLOWED_CALLS = """read write readv writev pread64 pwrite64 lseek close dup dup2 dup3 pipe pipe2
    fstat stat lstat newfstatat statx access faccessat faccessat2 readlink readlinkat getdents64
    getcwd chdir mkdir mkdirat rmdir unlink unlinkat rename renameat ftruncate fsync flock umask
    mmap munmap mremap mprotect madvise brk futex set_robust_list rseq membarrier
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    getpid getppid gettid getuid geteuid getgid getegid uname sysinfo getrusage times getcpu
    getrandom getrlimit clock_gettime clock_getres gettimeofday time nanosleep clock_nanosleep
    poll ppoll select pselect6 sched_yield sched_getaffinity arch_prctl sendfile copy_file_range
    renameat2 fdatasync statfs fstatfs fadvise64 fchdir getgroups getpgrp getpriority alarm
    setitimer epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2""".split()
# Landlock does not cover these. They succeed and do nothing, so that shutil.copy() works.
IGNORED_CALLS = "chmod fchmod fchmodat".split()
CLONE_THREAD, PR_SET_PDEATHSIG = 0x10000, 1
F_DUPFD_TO_GETFL, F_DUPFD_CLOEXEC = 3, 1030


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _without(path: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """Paths that together cover `path` except for `hidden`. Landlock can only allow."""
    if any(path in other.parents for other in hidden):
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _without(child, hidden)
    elif path not in hidden:
        yield path


def _restrict_files(stage: Path, readable: Sequence[Path]) -> None:
    try:
        rules = landlock.Ruleset()
    except (OSError, ValueError, landlock.LandlockError):  # ValueError: a kernel named 6.6.105+
        if os.getuid() != 0:
            raise RuntimeError("this kernel has no Landlock, and the grader is not root") from None
        # Root can instead become a user who owns nothing else. File permissions then do the work.
        stranger = 20_000 + os.getpid() % 40_000
        for path in (stage, *stage.rglob("*")):
            os.chown(path, stranger, stranger)
        os.setgroups([])
        os.setgid(stranger)
        os.setuid(stranger)
        for module in (os, torch):
            Path(str(module.__file__)).read_bytes()  # Python itself must be open to that user
        return
    access = landlock.FSAccess
    solutions = solution_paths()
    for top in set(readable):
        if top.is_dir():
            rules.allow(top, rules=access.READ_DIR)
        rules.allow(*_without(top, solutions), rules=access.READ_FILE)
    rules.allow(os.devnull, rules=access.READ_FILE | access.WRITE_FILE)
    rules.allow(stage)
    rules.apply()


def _restrict_calls() -> None:
    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.EACCES))
    allow, arg = partial(calls.add_rule, seccomp.ALLOW), seccomp.Arg
    for name in ALLOWED_CALLS:
        allow(name)
    for name in IGNORED_CALLS:
        calls.add_rule(seccomp.ERRNO(0), name)
    for name, flags in (("open", 1), ("openat", 2)):
        # Not "read only, and truncate", which early versions of Landlock take for reading.
        allow(name, arg(flags, seccomp.MASKED_EQ, os.O_TRUNC, 0))
        for mode in (os.O_WRONLY, os.O_RDWR):
            allow(name, arg(flags, seccomp.MASKED_EQ, os.O_ACCMODE, mode))
    allow("clone", arg(0, seccomp.MASKED_EQ, CLONE_THREAD, CLONE_THREAD))  # threads only
    calls.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")  # makes the C library use clone
    for name, place in (("kill", 1), ("tgkill", 2)):  # so that any kill comes from outside
        for number in (0, signal.SIGABRT, signal.SIGSEGV):
            allow(name, arg(0, seccomp.EQ, os.getpid()), arg(place, seccomp.EQ, number))
    allow("fcntl", arg(1, seccomp.LE, F_DUPFD_TO_GETFL))  # the later commands can send signals
    allow("fcntl", arg(1, seccomp.EQ, F_DUPFD_CLOEXEC))
    allow("prlimit64", arg(2, seccomp.EQ, 0))  # reading limits, not setting them
    calls.load()


def _verify(stage: Path, secrets: list[Path]) -> None:
    """Try what must be impossible."""
    attempts: dict[str, Callable[[], object]] = {
        "open a socket": socket.socket,
        "signal its parent": partial(os.kill, os.getppid(), 0),
        "read its parent's environment": Path(f"/proc/{os.getppid()}/environ").read_bytes,
        "write to the grader's code": partial(os.open, __file__, os.O_WRONLY),
    }
    for path in secrets:
        attempts[f"read {path}"] = partial(os.open, path, os.O_RDONLY)
    for what, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            continue
        raise RuntimeError(f"a submission could {what}; close that to other users with chmod 700")
    os.listdir(stage)


def confine(stage: Path, readable: Sequence[Path], secrets: list[Path]) -> None:
    """Allow writing under `stage` only. Raises unless every path in `secrets` is out of reach."""
    if len(os.listdir("/proc/self/task")) != 1:
        raise RuntimeError("the worker has threads that the confinement would miss")
    secrets = secrets + [file for path in solution_paths() for file in path.glob("__init__.py")]
    with contextlib.suppress(OSError):  # if memory runs out, the kernel kills this, not the grader
        Path("/proc/self/oom_score_adj").write_text("1000")
    for limit, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_FSIZE, 16 * 2**20),
        (resource.RLIMIT_NOFILE, 128),
    ):
        resource.setrlimit(limit, (value, value))
    _restrict_files(stage, readable)
    end_with_parent()  # after any change of user, which would clear it
    _restrict_calls()
    _verify(stage, secrets)
