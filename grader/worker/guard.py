"""Refuse, with a reason, what the confinement refuses. It works on every system.

This is no protection: code can get around it. It lets `bundle` rehearse the official run on
Windows and macOS, and gives the same message there as the official run does.
"""

import importlib.machinery
import os
import shutil
import sys
import sysconfig
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

PROJECT = Path(__file__).parents[2]
OURS = ("upconv", "grader", "requirements.txt")
SYSTEM = """/lib /lib64 /usr/lib /usr/lib64 /usr/share/zoneinfo /usr/share/fonts /System/Library
    /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/os-release /dev/urandom /dev/zero
    /proc/self /proc/cpuinfo /proc/meminfo /proc/stat /sys/devices/system/cpu""".split()
NETWORK = ("connect", "bind", "sendto", "getaddrinfo", "gethostbyname")
PROCESSES = ("subprocess.Popen", "os.fork", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
Paths = Sequence[Path]


def _package_folders() -> list[Path]:
    folders = [Path(path) for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    return [*folders, Path(torch.__file__).parents[1]]


def readable_paths() -> list[Path]:
    """Python, its packages and the toolbox; not the rest of the project, which may hold data."""
    python = [sysconfig.get_path("stdlib"), *(Path(sys.base_prefix, n) for n in ("lib", "DLLs"))]
    paths: list[Any] = [*SYSTEM, *python, *_package_folders(), *(PROJECT / name for name in OURS)]
    return [Path(os.path.realpath(path)) for path in paths if os.path.exists(path)]


def solution_paths() -> list[Path]:
    """The parts of Upconv that hold answers. After pip install, they lie among the packages."""
    roots = [r for r in (PROJECT, *_package_folders()) if (r / "course" / "ladder.py").exists()]
    return [(root / name).resolve() for root in roots for name in ("course", "labs", "homework")]


def _only_works_here(name: str, stage: Path) -> str | None:
    """Windows and macOS find files by names that the grader's Linux does not."""
    path = Path(name)
    if path.is_file() and path.name not in os.listdir(path.parent):
        return (
            f"The grader runs on Linux, where capital letters matter. Write {name} as it is named."
        )
    if "\\" in name and not path.is_absolute():
        code = "".join(file.read_text("utf-8", "replace") for file in stage.rglob("*.py"))
        if name in code or repr(name)[1:-1] in code:
            return f"The grader runs on Linux. Write {name} with / in place of \\."
    return None


def _refusal(event: str, args: tuple[Any, ...], writable: Path, readable: Paths) -> str | None:
    if event.removeprefix("socket.") in NETWORK:
        return (
            "The grader has no network. Do not download anything in models.py: pass weights=None, "
            "since fconvnet.th already holds every weight."
        )
    if event in (*PROCESSES, "_winapi.CreateProcess"):
        return "The grader starts no other processes. In a DataLoader, use num_workers=0."
    if event == "os.utime":
        return "The grader does not let you change the times of a file."
    if event not in ("open", "os.listdir", "os.scandir", "os.mkdir"):
        return None
    if not isinstance(args[0], str | bytes | os.PathLike) or args[0] == os.devnull:
        return None
    path = Path(os.path.realpath(os.fsdecode(args[0])))
    writes = event == "os.mkdir" or (event == "open" and args[2] & WRITES)
    if path.is_relative_to(writable):
        return _only_works_here(os.fsdecode(args[0]), writable) if event == "open" else None
    if event == "os.mkdir" and path.exists():
        return None
    if not writes and any(path.is_relative_to(allowed) for allowed in readable):
        return None
    return (
        f"{os.fsdecode(args[0])} is outside your submission, so the grader does not have it. Put "
        'the file in homework/, and open it as Path(__file__).with_name("NAME").'
    )


def guard(stage: Path, readable: Paths) -> None:
    """From now on, refuse the network, new processes, and files outside `stage` and `readable`."""
    import multiprocessing.synchronize

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if reason := _refusal(event, args, stage, readable):
            raise PermissionError(reason)

    # Their own kind needs shared memory. With one process, a thread's kind does the same job.
    for name in ("Lock", "RLock", "Semaphore", "BoundedSemaphore", "Condition", "Event"):
        make = getattr(threading, name)
        setattr(multiprocessing.synchronize, name, lambda *args, ctx, make=make: make(*args))
    vars(shutil).update(copystat=lambda *_, **__: None)  # copy2() may not set a file's times
    sys.addaudithook(hook)


def hide_other_packages(stage: Path, allowed: Sequence[str]) -> None:
    """Make packages beyond requirements.txt look absent, as they may be for the instructor."""

    class Finder:
        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
            spec = importlib.machinery.PathFinder.find_spec(name, path, target)
            if spec is None or path or name in (*allowed, *sys.stdlib_module_names):
                return spec
            place = Path(spec.origin or next(iter(spec.submodule_search_locations or ())))
            ours = place.is_relative_to(stage) or str(place.parent) == sysconfig.get_path("stdlib")
            return spec if ours else None

    # Finders after this one, such as those of editable installs, are dropped too.
    sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder) :] = [Finder]
    Finder.find_distributions = importlib.machinery.PathFinder.find_distributions  # type: ignore[attr-defined]
