"""Run a submission as the official grader will, on a student's own machine."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, cycle, islice, repeat
from pathlib import Path

import msgspec

from grader.evidence import Evidence
from grader.launch import CannotConfine, ConfinedLauncher, Launcher
from grader.manifest import changed_files
from grader.measure import measure
from grader.rubric import Rubric
from grader.source import needs_newer_python
from upconv.data.cache import stream_frames
from upconv.data.dataset import Frame, Split

# The grading machine is another one, so a model must keep this far inside the limits.
TIME_MARGIN, MEMORY_MARGIN = 0.75, 0.9


def rehearsed(run: Callable[[Launcher], Evidence]) -> Evidence:
    """With the real confinement where the system has it, and else with its imitation alone."""
    if changed := changed_files():
        return Evidence(
            "changed_toolbox",
            f"These files differ from the handout: {', '.join(changed)}. The official grader uses "
            "its own copies, so your score there could differ. Move your changes into homework/, "
            "copy the files from the handout again (delete any that you added), and train again.",
        )
    with suppress(CannotConfine), closing(ConfinedLauncher([], 1, rehearsal=True)) as launcher:
        return run(launcher)
    return run(Launcher(1, rehearsal=True))


def rehearse(submission: Path, valid: Split, rubric: Rubric) -> Evidence:
    """The validation frames are used again in place of the hidden ones, for time and memory."""
    count = valid.info.frames.get("test", len(valid)) if rubric.score.test_weight else 0
    test = replace(valid, samples=list(islice(cycle(valid.samples), count))) if count else None

    def read(split: Split) -> "islice[Frame]":
        rounds = chain.from_iterable(map(stream_frames, repeat(valid)))  # cycle() would keep them
        return islice(rounds, len(split))

    limits = msgspec.structs.replace(
        rubric.limits,
        seconds=rubric.limits.seconds * TIME_MARGIN,
        stall_seconds=rubric.limits.stall_seconds * TIME_MARGIN,
        memory_mb=rubric.limits.memory_mb * MEMORY_MARGIN,
    )
    evidence = rehearsed(lambda launcher: measure(submission, valid, test, limits, launcher, read))
    for name, source in evidence.sources.items():
        if evidence.status == "ok" and (line := needs_newer_python(source)):
            evidence.status = "syntax_error"
            evidence.message = (
                f"Line {line} of {name} needs a newer Python than the grader's 3.10. Write it "
                "another way. In an f-string, use the other kind of quotes inside the braces."
            )
    if evidence.test_failure:
        evidence.status = evidence.test_failure
        evidence.message = (
            f"The model failed ({evidence.status}) within {len(valid) + count:,} frames, which is "
            "as many as the validation and the hidden test frames together. Use fewer "
            "channels at full resolution, and keep nothing from one batch to the next."
        )
    if evidence.status in ("timeout", "out_of_memory"):
        evidence.message += (
            f" Because machines differ, this check allows {TIME_MARGIN:.0%} of the official "
            f"{rubric.limits.seconds:g} s and {MEMORY_MARGIN:.0%} of the memory."
        )
    return evidence
