"""Load one submission and answer each batch of images with class ids."""

import contextlib
import hashlib
import importlib
import importlib.util
import os
import random
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

import numpy as np
import psutil
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from grader import protocol
from grader.evidence import Failure
from grader.launch import SETTINGS
from grader.requirements import importable_names
from grader.source import MAX_SOURCE
from grader.usage import cpu_time, peak_memory
from grader.worker import guard, retrain
from grader.worker.blame import blamed
from grader.worker.trace import STATISTICS, trace
from upconv.data.images import Pixels
from upconv.data.info import DatasetInfo
from upconv.files import MODEL_FILE, WEIGHTS_FILE
from upconv.machine import keep_freed_memory
from upconv.training.tensors import shape_problem, to_classes, to_input
from upconv.training.weights import State, load_weights, read_weights, saved_source

HOMES = "HOME USERPROFILE TMPDIR TEMP TMP MPLCONFIGDIR TORCHINDUCTOR_CACHE_DIR".split()
KEPT_VARIABLES = ("SYSTEMROOT", "WINDIR", *SETTINGS)


def describe_weights(state: State) -> protocol.Weights:
    """The hash is the same for the same numbers, whatever their names, order or file format.

    Equal tensors count once, since a layer with two names may have been saved twice.
    """
    tensors = {
        name: tensor.detach()
        for name, tensor in state.items()
        if isinstance(tensor, Tensor) and tensor.layout == torch.strided and not tensor.is_quantized
    }
    digests = {n: hashlib.sha256(t.float().numpy().tobytes()).digest() for n, t in tensors.items()}
    learnt = sorted(digests[name] for name in tensors if tensors[name].is_floating_point())
    sizes = {digests[n]: t.numel() for n, t in tensors.items() if not n.endswith(STATISTICS)}
    digest = hashlib.sha256(b"".join(learnt)).hexdigest() if learnt else ""
    source = saved_source(state)
    return protocol.Weights(digest, sum(sizes.values()), source * (len(source) < MAX_SOURCE // 4))


def seed_all(seed: int = 0) -> None:
    """A model that draws random numbers gets the same score every time."""
    for set_seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        set_seed(seed)


def import_package(home: Path, old_name: str) -> None:
    """Import the submission as the package `homework`, whatever its folder was called."""
    sys.path.insert(0, str(home.parent))
    sys.path.append(str(home))  # for a plain `import utils`; last, so that it shadows nothing
    (home / "__init__.py").touch()
    with blamed("import_error", "Importing your code", home):
        spec = importlib.util.spec_from_file_location("homework", home / "__init__.py")
        assert spec and spec.loader
        package = sys.modules["homework"] = importlib.util.module_from_spec(spec)
        if importlib.util.find_spec(old_name) is None:
            sys.modules[old_name] = package
        spec.loader.exec_module(package)


def build_model(home: Path) -> nn.Module:
    with blamed("import_error", "Importing your code", home):
        network = getattr(importlib.import_module("homework.models"), "FConvNetModel", None)
    if not callable(network):
        raise Failure("missing_class", f"{MODEL_FILE} has no class FConvNetModel. Use that name.")
    with blamed("constructor_error", "Calling FConvNetModel() with no arguments", home):
        model = network()
    if not isinstance(model, nn.Module):
        raise Failure("missing_class", "FConvNetModel must be a subclass of torch.nn.Module.")
    return model


def run_model(model: nn.Module, images: Pixels, info: DatasetInfo) -> Tensor:
    logits: Tensor = model(to_input(images, info.mean, info.std))
    if problem := shape_problem(logits, (len(images), len(info.classes), *images.shape[1:3])):
        raise Failure("wrong_output", problem)
    if not logits.max().float() < torch.inf:  # max() is NaN if any value is; -inf is harmless
        raise Failure(
            "nan_output",
            "The output holds NaN or infinity. Training has probably diverged: lower the "
            "learning rate and train again. Otherwise look for a division by 0 or a log of 0.",
        )
    return logits


def _reply(replies: IO[bytes], message: protocol.Message) -> None:
    with contextlib.suppress(Exception):  # the submission may have closed or replaced it
        sys.stdout.flush()
    protocol.send(replies, message)


def _first_batch(
    model: nn.Module, images: Pixels, info: DatasetInfo
) -> tuple[protocol.Traced, Tensor]:
    """The trace comes first, so that it sees what the model computes once and then keeps."""
    facts, traced = trace(model, to_input(images, info.mean, info.std))
    logits = run_model(model, images, info)
    differs = traced is not None and not torch.allclose(traced.float(), logits.float(), 1e-2, 1e-3)
    return protocol.Traced(replace(facts, random=differs)), logits


@torch.no_grad()
def _answer(job: protocol.Job, info: DatasetInfo, requests: IO[bytes], replies: IO[bytes]) -> None:
    home = Path(job.stage, "homework")
    with blamed("corrupt_weights", f"Reading {WEIGHTS_FILE}", home):
        state = read_weights(home / WEIGHTS_FILE)
        _reply(replies, describe_weights(state))  # before any submitted code, so it can be believed
    import_package(home, job.name)
    model = build_model(home)
    with blamed("key_mismatch", "Loading the weights", home):
        load_weights(model, state)
        model.eval()
    del state

    traced = False
    while True:
        if not isinstance(batch := protocol.receive(requests), protocol.Batch):
            os.write(2, protocol.END_OF_OUTPUT)
            continue
        pixels = protocol.receive(requests)
        assert isinstance(pixels, bytes)
        images = np.frombuffer(pixels, np.uint8).reshape(batch.shape)
        with blamed("forward_error", f"forward() on {len(images)} frames", home):
            if traced:
                logits = run_model(model, images, info)
            else:
                note, logits = _first_batch(model, images, info)
                _reply(replies, note)
                traced = True
            classes = to_classes(logits)
        _reply(replies, classes.tobytes())


def _settle_in(job: protocol.Job) -> None:
    """Make the stage this process's whole world, as far as the job asks for that."""
    stage, restricted = Path(job.stage), job.secrets is not None or job.rehearsal
    os.chdir(stage)
    sys.argv, sys.dont_write_bytecode = [MODEL_FILE], True
    if restricted:
        for name in set(os.environ) - set(KEPT_VARIABLES):
            del os.environ[name]
        os.environ.update(PATH=os.defpath, USER="student", USERNAME="student", LANG="C.UTF-8")
    os.environ.update(dict.fromkeys(HOMES, job.stage))
    tempfile.tempdir = None  # look again
    readable = guard.readable_paths() + ([Path(job.training.folder)] if job.training else [])
    if job.rehearsal:
        guard.hide_other_packages(stage, importable_names())
    if job.secrets is not None:
        from grader.worker.confine import confine

        confine(stage, readable, [Path(path) for path in job.secrets])
    if restricted:
        guard.guard(stage, readable)


def serve() -> NoReturn:
    """Run one job. Requests come on standard input and replies go to standard output."""
    # Move both pipes out of the way, so that print() and input() cannot disturb them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout, sys.stderr = (  # the old ones remember what kind of file they were opened on
        os.fdopen(number, "w", 1, "utf-8", "backslashreplace", closefd=False) for number in (1, 2)
    )
    job = protocol.receive(requests)
    assert isinstance(job, protocol.Job)
    own = psutil.Process()
    _settle_in(job)
    keep_freed_memory()
    if job.threads:
        torch.set_num_threads(job.threads)
    seed_all()
    _reply(replies, protocol.Ready(cpu_time(own), peak_memory(own)))
    try:
        if job.training:
            import_package(home := Path(job.stage, "homework"), job.name)
            retrain.train(job.training, partial(blamed, home=home))
            _reply(replies, protocol.Trained())
            protocol.receive(requests)  # until the grader has read the clock
        elif job.info:
            _answer(job, job.info, requests, replies)
    except Failure as failure:
        _reply(replies, protocol.Failed(failure.status, failure.message, failure.traceback))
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
