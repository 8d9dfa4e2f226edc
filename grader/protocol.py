"""The messages between the grader and its worker: JSON notes and raw bytes, never a pickle.

To the worker:   a note with the job, then batches of images until the pipe is closed.
From the worker: the notes "ready", "weights" and "facts", then class ids for each batch.
                 A "failure" note may take the place of any but the first.
"""

import json
import struct
from collections.abc import Callable
from typing import IO, Any

NOTE, BYTES = b"N", b"B"
HEADER = struct.Struct("<cI")  # kind, length
MAX_NOTE = 100_000
END_OF_OUTPUT = b"\0end of output\0"  # what the worker prints when it gets a "mark" note

# The statuses that a worker may report. Any other is a forged or garbled reply.
WORKER_STATUSES = frozenset(
    """missing_weights lfs_pointer corrupt_weights pickled_model not_a_state_dict key_mismatch
    shape_mismatch syntax_error import_error missing_class constructor_error forward_error
    wrong_output nan_output needs_gpu waits_for_input called_exit out_of_memory""".split()
)


def send(pipe: IO[bytes], message: dict[str, Any] | bytes) -> None:
    kind, body = (
        (BYTES, message) if isinstance(message, bytes) else (NOTE, json.dumps(message).encode())
    )
    pipe.write(HEADER.pack(kind, len(body)))
    pipe.write(body)
    pipe.flush()


def receive(
    pipe: IO[bytes], max_bytes: Callable[[], int] = lambda: 2**32
) -> dict[str, Any] | bytes:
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
    if kind == BYTES:
        return body
    try:
        note = json.loads(body)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if not isinstance(note, dict):
        raise ValueError("not a note")
    return note
