"""Split a source file at its solution markers into the starter code and the answers."""

import ast
import difflib
import re

from upconv.cli import UserError

MARKERS = {
    "BEGIN SOLUTION": r"#+\s*BEGIN SOLUTION\s*#*",
    "END SOLUTION": r"#+\s*END SOLUTION\s*#*",
    "BEGIN PROMPT": r'"""\s*#+\s*BEGIN PROMPT',
    "END PROMPT": r'""";?\s*#+\s*END PROMPT',
}


def _marker(line: str, where: str) -> str | None:
    for marker, pattern in MARKERS.items():
        if re.fullmatch(pattern, line.strip()):
            return marker
    # A marker that goes unrecognised would hand out the answer, so a near miss is an error.
    comment = " ".join(re.findall("[A-Z]+", line.partition("#")[2].upper()))
    close = difflib.get_close_matches(comment, MARKERS, 1, cutoff=0.7)
    if close or re.search("SOLUTION|PROMPT", line):
        meant = f"Did you mean {close[0]}? " if close else ""
        raise UserError(
            f"{where}: {line.strip()!r} is not a marker. {meant}See docs/instructor.md."
        )
    return None


def split_source(source: str, name: str) -> tuple[str, list[str]]:
    """The code that students get, and the lines that they must not."""
    starter: list[str] = []
    answers: list[str] = []
    inside, opened = None, 0
    for number, line in enumerate(source.splitlines(), 1):
        marker = _marker(line, f"{name}:{number}")
        if marker is None:
            (answers if inside == "SOLUTION" else starter).append(line)
        elif marker.startswith("BEGIN") and inside is None:
            inside, opened = marker.split()[1], number
        elif marker == f"END {inside}":
            inside = None
        elif inside:
            raise UserError(f"{name}:{number}: {marker} before the END {inside} for line {opened}.")
        else:
            raise UserError(f"{name}:{number}: {marker} has no BEGIN.")
    if inside:
        raise UserError(f"{name}:{opened}: BEGIN {inside} has no END {inside}.")
    code = re.sub(r"\n{4,}", "\n\n\n", "\n".join(starter) + "\n")
    try:
        ast.parse(code)
    except SyntaxError as error:
        raise UserError(
            f"Without its solutions, {name} is not valid Python: {error.msg} at "
            f"{(error.text or '').strip()!r}. Put starter code between PROMPT markers."
        ) from error
    return code, answers
