"""One module for each course platform, behind the interface in base.py."""

from pathlib import Path

from course.platforms.base import Gradebook, Platform
from course.platforms.blackboard import Blackboard
from course.platforms.brightspace import Brightspace
from course.platforms.canvas import Canvas
from course.platforms.moodle import Moodle
from course.tables import read_table

# Where two could claim a file, the earlier one has the more telling names and headings.
PLATFORMS = (Brightspace(), Blackboard(), Moodle(), Canvas())


def read_gradebook(
    path: Path, assignment: str | None, points: float | None
) -> tuple[Platform, Gradebook]:
    table = read_table(
        path,
        lambda row, next_row: any(platform.is_header(row, next_row) for platform in PLATFORMS),
        "the students' ids, as Canvas, Moodle, Blackboard and Brightspace export them",
    )
    first = list(next(iter(table.rows.values()), {}).values())
    platform = next(platform for platform in PLATFORMS if platform.is_header(table.header, first))
    return platform, platform.gradebook(table, assignment, points)
