"""Load one submission and answer each batch of images with class ids."""

import contextlib
import hashlib
import importlib
import importlib.util
import os
import random
import sys
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from grader import protocol
from grader.evidence import Failure
from grader.worker.blame import blamed
from grader.worker.trace import trace
from upconv.contract import CLASSES, MODEL_FILE, WEIGHTS_FILE
from upconv.images import Pixels
from upconv.machine import keep_freed_memory
from upconv.tensors import shape_problem, to_classes, to_input
from upconv.weights import count_weights, fit_weights, read_weights


def hash_weights(state: dict[str, Tensor]) -> str:
    """The same for the same numbers, whatever their names, their order or the file's format."""
    learnt = [tensor.detach() for tensor in state.values() if tensor.is_floating_point()]
    digests = sorted(hashlib.sha256(t.float().numpy().tobytes()).digest() for t in learnt)
    return hashlib.sha256(b"".join(digests)).hexdigest() if digests else ""


def build_model(home: Path, old_name: str) -> nn.Module:
    """Import the submission as the package `homework`, whatever its folder was called."""
    sys.path.insert(0, str(home.parent))
    sys.path.append(str(home))  # for a plain `import utils`; last, so that it shadows nothing
    (home / "__init__.py").touch()
    with blamed("import_error", "Importing your code", home):
        spec = importlib.util.spec_from_file_location("homework", home / "__init__.py")
        assert spec and spec.loader
        package = sys.modules["homework"] = importlib.util.module_from_spec(spec)
        if old_name.isidentifier() and importlib.util.find_spec(old_name) is None:
            sys.modules[old_name] = package
        spec.loader.exec_module(package)
        network = getattr(importlib.import_module("homework.models"), "FConvNetModel", None)
    if not callable(network):
        raise Failure("missing_class", f"{MODEL_FILE} has no class FConvNetModel. Use that name.")
    with blamed("constructor_error", "Calling FConvNetModel() with no arguments", home):
        model = network()
    if not isinstance(model, nn.Module):
        raise Failure("missing_class", "FConvNetModel must be a subclass of torch.nn.Module.")
    return model


def classify(model: nn.Module, images: Pixels) -> Pixels:
    logits = model(to_input(images))
    if problem := shape_problem(logits, (len(images), len(CLASSES), *images.shape[1:3])):
        raise Failure("wrong_output", problem)
    if not logits.max().float() < torch.inf:  # max() is NaN if any value is; -inf is harmless
        raise Failure(
            "nan_output",
            "The output holds NaN or infinity. Training has probably diverged: lower the "
            "learning rate and train again. Otherwise look for a division by 0 or a log of 0.",
        )
    return to_classes(logits)


def _reply(replies: IO[bytes], message: dict[str, Any] | bytes) -> None:
    with contextlib.suppress(Exception):  # the submission may have closed or replaced it
        sys.stdout.flush()
    protocol.send(replies, message)


@torch.no_grad()
def _answer(job: dict[str, Any], requests: IO[bytes], replies: IO[bytes]) -> None:
    home = Path(job["stage"], "homework")
    with blamed("corrupt_weights", f"Reading {WEIGHTS_FILE}", home):
        state = read_weights(home / WEIGHTS_FILE)
        # No submitted code has run yet, so the grader can believe this note.
        _reply(replies, {"weights": {"hash": hash_weights(state), "count": count_weights(state)}})
    model = build_model(home, job["name"])
    with blamed("key_mismatch", "Loading the weights", home):
        fit_weights(model, state)
        model.eval()
    del state

    traced = False
    while True:
        if (note := protocol.receive(requests)) == {"mark": True}:
            os.write(2, protocol.END_OF_OUTPUT)
            continue
        pixels = protocol.receive(requests)
        assert isinstance(note, dict) and isinstance(pixels, bytes)
        images = np.frombuffer(pixels, np.uint8).reshape(note["shape"])
        with blamed("forward_error", f"forward() on {len(images)} frames", home):
            classes = classify(model, images)
            if not traced:
                _reply(replies, {"facts": asdict(trace(model, to_input(images)))})
                traced = True
        _reply(replies, classes.tobytes())


def serve() -> NoReturn:
    """Run one job. Requests come on standard input and replies go to standard output."""
    # Move both pipes out of the way, so that print() and input() cannot disturb them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    job = protocol.receive(requests)
    assert isinstance(job, dict)
    stage = job["stage"]
    os.chdir(stage)
    for name in ("HOME", "TMPDIR", "MPLCONFIGDIR", "TORCHINDUCTOR_CACHE_DIR"):
        os.environ[name] = stage
    sys.argv, sys.dont_write_bytecode = [MODEL_FILE], True
    if job["secrets"] is not None:
        from grader.worker.confine import confine

        confine(Path(stage), [Path(path) for path in job["secrets"]])
    keep_freed_memory()
    if job["threads"]:
        torch.set_num_threads(job["threads"])
    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(0)  # a model that draws random numbers gets the same score every time
    _reply(replies, {"ready": {}})
    try:
        _answer(job, requests, replies)
    except Failure as failure:
        _reply(replies, {"failure": vars(failure)})
    except EOFError:
        pass
    os._exit(0)  # without waiting for threads that the submission started


def main() -> NoReturn:
    """A worker of its own, which ends if the grader is killed."""
    grader = psutil.Process(int(sys.argv[1]))

    def end_with_grader() -> None:
        with contextlib.suppress(psutil.Error):
            while grader.is_running() and grader.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=end_with_grader, daemon=True).start()
    serve()
