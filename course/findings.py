"""What the instructor may want to look into. No finding changes a score or reaches a student."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from course.markers import split_source
from course.packing import KIT, homework_files
from course.policy import Grade
from course.roster import open_download
from course.similarity import Match, Place, Sources, compare
from grader.evidence import Failure
from grader.rubric import Limits
from grader.source import read_sources
from grader.submission import stage_submission
from upconv.errors import UserError
from upconv.files import MODEL_FILE, content_hash, scratch_folder, short_hash, write_bytes

REFERENCE = "the reference solution"
SMALL_CLASS = 5  # below this, a class has no spread to judge by
SHOWN_LINES = 80
Line = tuple[str, str]  # where it is, and its text


@dataclass(frozen=True)
class Copy:
    similarity: float
    grade: Grade
    other: Grade | str
    lines: tuple[list[Line], list[Line]]


def own_work(grades: Sequence[Grade]) -> list[Grade]:
    """One grade for each piece of work, since partners and teams share theirs."""
    own = [grade for grade in grades if grade.work and grade.work.author is grade.student]
    return list({grade.work.attempt.path: grade for grade in own if grade.work}.values())


def _are_partners(first: Grade, second: Grade) -> bool:
    return second.student.key in first.adjustment.partners


def same_weights(grades: Sequence[Grade]) -> list[list[Grade]]:
    groups = defaultdict(list)
    for grade in own_work(grades):
        if grade.result and grade.result.evidence.weights_hash:
            groups[grade.result.evidence.weights_hash].append(grade)
    return [g for g in groups.values() if not all(_are_partners(g[0], other) for other in g[1:])]


def _outliers(gaps: Sequence[tuple[Grade, float]], least: float, always: float) -> list[Grade]:
    """Gaps far above the class's median, by a spread that a few such gaps do not change."""
    limit = always
    if len(values := np.array([gap for _, gap in gaps])) >= SMALL_CLASS:
        spread = 1.48 * np.median(np.abs(values - np.median(values)))  # as a standard deviation
        limit = float(np.median(values) + min(max(3 * spread, least), always))
    return [grade for grade, gap in sorted(gaps, key=lambda pair: -pair[1]) if gap > limit]


def valid_above_test(grades: Sequence[Grade]) -> list[Grade]:
    ious = [(g, g.result.miou(), g.result.miou("test")) for g in own_work(grades) if g.result]
    return _outliers([(g, valid - test) for g, valid, test in ious if valid and test], 0.015, 0.1)


def above_retrained(grades: Sequence[Grade]) -> list[Grade]:
    results = [(grade, grade.result) for grade in own_work(grades)]
    ious = [(g, r.handed_in_miou, r.retrained.final_miou) for g, r in results if r and r.retrained]
    return _outliers(
        [(g, handed - again) for g, handed, again in ious if handed and again], 0.1, 0.15
    )


def earlier_work(folders: Sequence[Path], limits: Limits) -> Iterator[tuple[str, Sources]]:
    for folder in folders:
        found = 0
        with scratch_folder() as scratch:
            entries = open_download(folder, scratch / "all")[0]
            for number, entry in enumerate([folder] if (folder / MODEL_FILE).exists() else entries):
                with suppress(Failure):
                    stage_submission(entry, scratch / str(number), limits, needs_weights=False)
                    found += 1
                    yield f"{entry.name} in {folder.name}", read_sources(scratch / str(number))
        if not found:
            raise UserError(f"--earlier {folder} holds no submission with a {MODEL_FILE}.")


def _references() -> tuple[list[Sources], list[str]]:
    """The published solution and the instructor's own, and the starter code of both."""
    solutions, starter = [], []
    for folder in (KIT / "homework", Path("homework")):
        paths = {
            name: path for name, path in homework_files(folder).items() if name.endswith(".py")
        }
        sources = {
            name: path.read_text("utf-8-sig", errors="replace") for name, path in paths.items()
        }
        with suppress(UserError):  # a broken marker is for `course handout` to report
            parts = [split_source(source, name) for name, source in sources.items()]
            if sources not in solutions and any(answers for _, answers in parts):
                solutions.append(sources)
                starter += [code for code, _ in parts]
    return list(solutions), starter


def _lines(sources: Sources, places: Sequence[Place]) -> list[Line]:
    numbers = sorted({(name, n) for name, first, last in places for n in range(first, last + 1)})
    texts = {name: sources[name].split("\n") for name, _ in numbers}
    lines = [(f"{name}:{n}", "".join(texts[name][n - 1 : n])[:200]) for name, n in numbers]
    lines.sort(key=lambda line: MODEL_FILE not in line[0])
    return [line for line in lines if line[1].strip()][:SHOWN_LINES]


def similar_code(
    grades: Sequence[Grade], earlier: Mapping[str, Sources], store: Path
) -> list[Copy]:
    """The comparison is kept in `store`, since no adjustment changes it."""
    authors = [
        grade for grade in own_work(grades) if grade.result and grade.result.evidence.sources
    ]
    students = [grade.result.evidence.sources for grade in authors if grade.result]
    solutions, starter = _references()
    others = [*solutions, *earlier.values()]
    method = content_hash([Path(__file__).with_name("similarity.py")])
    record = store / f"similarity-{short_hash((method, students, others, starter))}.json"
    try:
        matches = msgspec.json.decode(record.read_bytes(), type=list[Match])
    except (OSError, msgspec.MsgspecError):
        matches = compare(students, solutions, list(earlier.values()), starter) if students else []
        for outdated in store.glob("similarity-*.json"):
            outdated.unlink()
        write_bytes(record, msgspec.json.encode(matches))
    owners: list[Grade | str] = [*authors, *[REFERENCE] * len(solutions), *earlier]
    everyone, copies = [*students, *others], []
    for similarity, first, second, first_places, second_places in matches:
        other = owners[second]
        if isinstance(other, str) or not _are_partners(authors[first], other):
            lines = _lines(everyone[first], first_places), _lines(everyone[second], second_places)
            copies.append(Copy(similarity, authors[first], other, lines))
    return copies
