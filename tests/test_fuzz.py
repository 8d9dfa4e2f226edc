"""Damaged zips and lying workers end in a status: no crash, no hang and no unearned point."""

import io
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
from helpers import grade, submit, zipped

from grader import protocol
from grader.evidence import Facts, Failure
from grader.launch import Child, Launcher
from grader.rubric import load_rubric
from grader.submission import stage_submission


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        replacement = rng.choice(
            [rng.randbytes(1), rng.randbytes(4), b"\xff" * 4, b"\0", b"../", b""]
        )
        data[at : at + rng.choice([len(replacement)] * 3 + [1, 300])] = replacement
    return bytes(data)


def test_the_zip_opener(tmp_path):
    rng, limits, statuses = random.Random(0), load_rubric().limits, set()
    original = zipped(submit("hw"), "hw.zip", extra={"homework/a/b.py": "x = 1"}).read_bytes()
    for i in range(1500):
        Path("hw.zip").write_bytes(mutate(original, rng))
        try:
            stage_submission(Path("hw.zip"), tmp_path / "out" / str(i), limits)
        except Failure as failure:
            statuses.add(failure.status)
        else:
            statuses.add("ok")
            assert Path(f"out/{i}/models.py").read_bytes() == Path("hw/models.py").read_bytes()
    assert {"ok", "corrupt_zip", "missing_model", "missing_weights"} <= statuses
    assert sorted(os.listdir()) == ["hw", "hw.zip", "out"]
    assert all(name.isdecimal() for name in os.listdir("out"))


class Slow(io.BytesIO):
    """A real worker cannot answer before it has been sent a frame."""

    def read(self, size):
        if self.tell() == 0:
            time.sleep(0.01)
        return super().read(size)


class Replay(Launcher):
    """A worker that says it is ready, then sends the given bytes and ends."""

    def __init__(self, replies):
        super().__init__()
        self.replies = encode({"type": "Ready", "cpu_seconds": 0, "memory": 0}) + replies
        self.process = subprocess.Popen([sys.executable, "-S", "-c", ""])

    def start(self, training=False):
        pipes = open(os.devnull, "wb"), Slow(self.replies), open(os.devnull, "rb")  # noqa: SIM115
        return Child(self.process.pid, *pipes, lambda: (self.process.wait(), 0))


def encode(*messages):
    pipe = io.BytesIO()
    for message in messages:
        is_note = isinstance(message, dict)
        body = json.dumps(message).encode() if is_note else message
        pipe.write(protocol.HEADER.pack(protocol.NOTE if is_note else protocol.BYTES, len(body)))
        pipe.write(body)
    return pipe.getvalue()


def test_the_workers_replies(flat, monkeypatch):
    monkeypatch.setattr("fcntl.fcntl", lambda *_: None)
    rng, statuses = random.Random(0), set()
    facts = msgspec.to_builtins(Facts(168, 0, "", True, True, False))
    odd = [None, True, -1, 10**30, float("nan"), "ok", "\ud800\x1b", [], {"score": 130}]
    honest = [
        {"type": "Weights", "hash": "h", "count": 168, "source": ""},
        {"type": "Traced", "facts": facts},
        *[bytes(2 * 32 * 48)] * 3,
    ]
    submit("hw")
    for _ in range(250):
        messages = list(honest)
        messages[rng.randrange(5)] = rng.choice(
            [
                {
                    "type": "Traced",
                    "facts": facts | {rng.choice([*facts, "score"]): rng.choice(odd)},
                },
                {"type": "Failed", "status": rng.choice(odd), "message": "x", "traceback": ""},
                {
                    "type": "Failed",
                    "status": "nan_output",
                    "message": rng.choice(odd),
                    "traceback": "",
                },
                {"status": "ok", "score": 130, "miou": 1.0},
                bytes([rng.randrange(8)]) * rng.choice([0, 3071, 3072, 3072, 3073]),
            ]
        )
        stream = rng.choice([encode(*messages), mutate(encode(*honest), rng)])
        result = grade("hw", flat, Replay(stream))
        statuses.add(result.status)
        assert result.score == 0  # nothing here predicts better than chance
        assert (result.message + result.evidence.traceback).replace("\n", "").isprintable()
        if counts := result.evidence.confusion.get("valid"):
            assert np.sum(counts) == 5 * 32 * 48
    assert {"ok", "bad_reply", "crash", "nan_output"} <= statuses
