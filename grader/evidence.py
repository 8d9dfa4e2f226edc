"""What running a submission showed, before any rubric is applied to it."""

from dataclasses import dataclass, field
from typing import Any

MAX_TEXT = 4000


class Failure(Exception):
    """The submission's own fault: a status word, and a message that says what to do next."""

    def __init__(self, status: str, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.status, self.message, self.traceback = status, message, traceback


@dataclass(frozen=True)
class Facts:
    """What the forward pass did."""

    parameters: int
    unused: int  # of the parameters, those that it never read
    obstacle: str  # what keeps it from being fully convolutional; empty if nothing does
    up_convolution: bool
    skip_connections: bool
    gives_probabilities: bool


@dataclass
class Evidence:
    status: str = "ok"
    message: str = ""
    traceback: str = ""
    output: str = ""  # the end of what it printed, up to the first test frame
    weights_hash: str = ""
    facts: Facts | None = None
    confusion: dict[str, list[list[int]]] = field(default_factory=dict)  # by finished split
    worst: dict[str, str] = field(default_factory=dict)  # valid frame: its prediction as base64 PNG
    test_failure: str = ""  # the status of a failure on test frames, for the instructor only

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Evidence":
        return cls(**{**stored, "facts": stored["facts"] and Facts(**stored["facts"])})


def printable(text: str) -> str:
    """Text from a submission, cut to a limit and without codes that would steer a terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text[:MAX_TEXT])
