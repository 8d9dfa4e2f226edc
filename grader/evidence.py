"""What running a submission showed, before any rubric is applied to it."""

from typing import Annotated

from msgspec import Meta, Struct

from upconv.errors import UserError

MAX_TEXT = 4000
Count = Annotated[int, Meta(ge=0, lt=2**53)]


class Failure(Exception):
    """The submission's own fault: a status word, and a message that says what to do next."""

    def __init__(self, status: str, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.status, self.message, self.traceback = status, message, traceback


class MachineFault(UserError):
    """The machine failed while it ran one submission. That is never the submission's zero."""


class Facts(Struct, frozen=True, forbid_unknown_fields=True):
    """What the forward pass did."""

    parameters: Count
    unused: Count  # of the parameters, those that it never read
    obstacle: str  # what keeps it from being fully convolutional; empty if nothing does
    up_convolution: bool
    skip_connections: bool
    gives_probabilities: bool
    ends_in_relu: bool = False
    plain_list: str = ""  # an attribute that holds layers which PyTorch does not know of
    unsure: str = ""  # why the trace could not follow all of the pass; empty if it could
    random: bool = False  # did the same images give two different outputs?


class Evidence(Struct):
    status: str = "ok"
    message: str = ""
    traceback: str = ""
    output: str = ""  # the end of what it printed, up to the first test frame
    weights_hash: str = ""
    facts: Facts | None = None
    confusion: dict[str, list[list[int]]] = {}  # by finished split
    worst: dict[str, str] = {}  # valid frame: its prediction as base64 PNG
    worst_for: dict[str, str] = {}  # the same frame: the class that fails in it
    test_failure: str = ""  # the status of a failure on test frames, for the instructor only
    sources: dict[str, str] = {}  # the text of each Python file
    stale: bool = False  # has models.py changed since the weights were trained?
    cpu_seconds: float = 0
    memory_mb: float = 0


def printable(text: str) -> str:
    """Text from a submission, cut to a limit and without codes that would steer a terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text[:MAX_TEXT])
