"""grades.csv, and the files that go back to the platform."""

from collections.abc import Sequence
from dataclasses import replace

from course.ledger import Ledger
from course.packing import write_zip
from course.platforms.base import Gradebook, Person, Platform
from course.policy import Grade
from course.tables import csv_text, read_number
from grader.scoring import Result

EXCUSED = ("ex", "exempt", "excused")
NO_GRADE = ("", "-", "n/a", "needs grading", "in progress")


def _percent(iou: float | None) -> float | None:
    return None if iou is None else round(100 * iou, 2)


def grades_csv(grades: Sequence[Grade], data: str, retrained: bool) -> str:
    def cells(grade: Grade) -> dict[str, object]:
        work, own = grade.work, grade.adjustment
        result: Result | None = grade.result
        again = result and result.retrained
        on_test = result and result.evidence.test_failure
        notes = [*own.notes, *grade.doubts, *([f"on test: {on_test}"] if on_test else [])]
        row: dict[str, object] = {
            "name": grade.student.name,
            "id": grade.student.id,
            "status": grade.status,
            "late": "" if not work or work.days_late is None else "yes" if work.days_late else "no",
            "valid_iou": result and _percent(result.miou()),
            "test_iou": result and _percent(result.miou("test")),
            "parameters": result and result.parameters,
            "score": grade.score,
            "file": work and work.attempt.file,
            "note": "; ".join(notes),
            "message": result and result.message,
            "data": data,
            "attempt": work and work.number,
            "submitted": work and work.time and f"{work.time:%Y-%m-%d %H:%M}",
            "grader_score": result.score
            if result and "Grader's score" in dict(grade.account)
            else None,
            "late_penalty": (work and work.penalty) or None,
            "override": own.score,
            "added": own.add or None,
            "account": "; ".join(f"{label}: {value}" for label, value in grade.account),
        }
        if retrained:
            row["retrained_iou"] = again and _percent(again.final_miou)
            row |= {"retrain_status": again and again.status, "alias": grade.alias}
        return row

    rows = list(map(cells, grades))
    return csv_text([list(rows[0]), *(list(row.values()) for row in rows)])


def write_import(
    grades: Sequence[Grade], points: float, platform: Platform, gradebook: Gradebook, ledger: Ledger
) -> list[str]:
    """Whoever is left out keeps the grade that the platform has. Returns remarks."""
    name, title = f"{platform.name}.csv", platform.name.capitalize()
    scores: list[tuple[Person, float]] = []
    remarks, most = [], gradebook.points
    for grade in grades:
        if grade.score is None or (person := grade.student.person) is None:
            continue
        score, there = round(grade.score * most / points, 2), person.cells.get(gradebook.column, "")
        sent = ledger.record.sent.setdefault(grade.student.key, [])
        stored = score if platform.takes_extra_credit else min(score, most)
        number = read_number(there)
        is_ours = number is not None and any(abs(number - x) < 0.011 for x in (stored, *sent))
        if there.casefold() in EXCUSED:
            remarks.append(f"{person.name} is excused in {title}, so {name} leaves them out.")
        elif not is_ours and there.casefold() not in NO_GRADE and grade.adjustment.score is None:
            grade.doubts.append(
                f"{title} already has {there}, so {name} leaves out the new {score:g}; to replace "
                "it, give `score` in the adjustments"
            )
        else:
            scores.append((person, score))
            sent += {stored, min(score, most)} - set(sent)  # a platform may cap it
    separator = "," if platform.name == "canvas" else gradebook.table.separator
    ledger.write(name, csv_text(platform.import_rows(gradebook, scores), separator))
    remarks.append(f"{name} has {len(scores)} scores for {title}, under {gradebook.column!r}.")
    if most != points:
        remarks.append(f"They are scaled from {points:g} points to {title}'s {most:g}.")
    if not platform.takes_extra_credit and (over := sum(score > most for _, score in scores)):
        remarks.append(
            f"{title} skips a grade above {most:g}, so {over} are cut to that. grades.csv has "
            "their extra credit."
        )
    return remarks


def write_feedback_zip(grades: Sequence[Grade], platform: Platform, ledger: Ledger) -> list[str]:
    """Only for students with an upload of their own, since the platform goes by its name."""
    pages = {}
    for grade in grades:
        if grade.page and grade.student.on_platform:
            upload = grade.student.attempts[-1].upload
            if grade.student.person and grade.student.person.group:  # each member gets their own
                upload = replace(upload, student=grade.student.name, id=grade.student.id)
            if name := platform.feedback_name(upload):
                pages[name] = ledger.folder / grade.page
    if not pages:
        return []
    write_zip(pages, ledger.folder / f"{platform.name}-feedback.zip")
    return [f"{platform.name}-feedback.zip has {len(pages)} pages, to upload as it is."]
