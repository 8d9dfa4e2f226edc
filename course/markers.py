"""Split a source file at its solution markers into the starter code and the answers."""

import ast
import difflib
import re

from upconv.errors import UserError

MARKERS = {
    "BEGIN SOLUTION": r"#+\s*BEGIN SOLUTION\s*#*",
    "END SOLUTION": r"#+\s*END SOLUTION\s*#*",
    "BEGIN PROMPT": r'"""\s*#+\s*BEGIN PROMPT',
    "END PROMPT": r'""";?\s*#+\s*END PROMPT',
}


EDGES = ("BEGIN", "START", "END", "STOP")
TOPICS = ("SOLUTION", "SOLN", "PROMPT", "ANSWER", "HIDDEN", "REFERENCE", "SECRET", "REMOVE", "HIDE")


def _looks_like_marker(comment: str) -> bool:
    words = [w for w in re.findall("[A-Z]+", comment.upper()) if not re.search("(RES|CONV)OL", w)]

    def has(names: tuple[str, ...]) -> bool:
        return any(difflib.get_close_matches(word, names, 1, cutoff=0.75) for word in words)

    shouted = re.search(r"\b(SOLUTIONS?|PROMPT|ANSWERS?)\b|^[\W_]*(BEGIN|END)\b", comment)
    return bool(shouted) or (len(words) <= 4 and has(EDGES) and has(TOPICS))


def _marker(line: str, where: str) -> str | None:
    for marker, pattern in MARKERS.items():
        if re.fullmatch(pattern, line.strip()):
            return marker
    # A marker that goes unrecognised would hand out the answer, so a near miss is an error.
    comment = re.split("#|<!--", line, maxsplit=1)[1:] or re.findall("(?:BEGIN|END).SOLUTION", line)
    if comment and _looks_like_marker(comment[0]):
        (close,) = difflib.get_close_matches(comment[0].upper().strip("# "), MARKERS, 1, cutoff=0)
        raise UserError(
            f"{where}: {line.strip()!r} is not a marker. Did you mean {close}? If it is an "
            "ordinary comment, use other words."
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
    code = re.sub(r"\n{4,}", "\n\n\n", "\n".join(starter).rstrip() + "\n")
    try:
        ast.parse(code if name.endswith(".py") else "")
    except SyntaxError as error:
        raise UserError(
            f"Without its solutions, {name} is not valid Python: {error.msg} at "
            f"{(error.text or '').strip()!r}. Put starter code between PROMPT markers."
        ) from error
    return code, answers
