"""The messages between the grader and its worker: JSON notes and raw bytes, never a pickle.

To the worker:   a Job, then a Batch and its pixels for each batch, until the pipe is closed.
From the worker: Ready, Weights and Traced, then class ids for each batch. For a training job,
                 Ready and Trained. Failed may take the place of any but the first.
"""

import struct
from collections.abc import Callable
from typing import IO

import msgspec

from grader.evidence import Count, Facts
from upconv.data.info import DatasetInfo

NOTE, BYTES = b"N", b"B"
HEADER = struct.Struct("<cI")  # kind, length
MAX_NOTE = 500_000
END_OF_OUTPUT = b"\0end of output\0"  # what the worker prints when it gets a Mark

# The statuses that a worker may report. Any other is a forged or garbled reply.
WORKER_STATUSES = frozenset(
    """missing_weights lfs_pointer corrupt_weights pickled_model not_a_state_dict key_mismatch
    shape_mismatch syntax_error import_error missing_class constructor_error forward_error
    wrong_output nan_output needs_gpu waits_for_input called_exit out_of_memory timeout
    cannot_train""".split()
)
MISSING_PACKAGE = "missing_package"  # the machine's fault


class Note(msgspec.Struct, tag=True, forbid_unknown_fields=True):
    pass


class Training(msgspec.Struct):
    folder: str
    seconds: float


class Job(Note):
    stage: str
    name: str  # of the submission's folder
    threads: int | None
    secrets: list[str] | None  # if given, the worker is confined and proves it with these paths
    rehearsal: bool
    info: DatasetInfo | None = None
    training: Training | None = None


class Batch(Note):
    shape: tuple[int, ...]


class Mark(Note):
    pass


class Ready(Note):
    cpu_seconds: float  # what the worker has used before any submitted code
    memory: Count


class Weights(Note):
    hash: str
    count: Count
    source: str  # of models.py when they were trained; empty if that is not known


class Traced(Note):
    facts: Facts


class Trained(Note):
    pass


class Failed(Note):
    status: str
    message: str
    traceback: str


Message = Note | bytes
DECODER = msgspec.json.Decoder(Job | Batch | Mark | Ready | Weights | Traced | Trained | Failed)


def send(pipe: IO[bytes], message: Message) -> None:
    kind, body = (
        (BYTES, message) if isinstance(message, bytes) else (NOTE, msgspec.json.encode(message))
    )
    pipe.write(HEADER.pack(kind, len(body)))
    pipe.write(body)
    pipe.flush()


def receive(pipe: IO[bytes], max_bytes: Callable[[], int] = lambda: 2**32) -> Message:
    """The next message. Raises EOFError at the end of the pipe and ValueError for nonsense."""
    header = pipe.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    kind, length = HEADER.unpack(header)
    if kind not in (NOTE, BYTES) or length > (MAX_NOTE if kind == NOTE else max_bytes()):
        raise ValueError("bad header")
    body = pipe.read(length)
    if len(body) < length:
        raise EOFError
    try:
        return body if kind == BYTES else DECODER.decode(body)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError("not a note") from error
