"""From a platform's download to the files that it takes back."""

import csv
import re
import shutil
import subprocess
import sys
import time
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from helpers import call, edit, environment, linux_only, sound_weights, submit, table, zipped

from course.__main__ import main

pytestmark = linux_only
DUE = datetime(2027, 3, 1, 23, 59)
RUBRIC = "[late]\ndue = 2027-03-01T23:59:00\ngrace_minutes = 10\npenalty_per_day = 10\n"
BROKEN = {"top": "raise OSError('<img src=x>')"}
# By first name: each upload's hours after the due time and its code, and then the final score.
CLASS = {
    "Prompt": ([(-5, {})], 135),  # with 5 points for the report
    "Late": ([(2, {})], 120),
    "Extended": ([(20, {})], 130),
    "Partner": ([], 130),  # of Prompt
    "Overridden": ([(-5, BROKEN)], 50),
    "Resubmitted": ([(-9, {}), (-2, BROKEN)], 130),
    "Absent": ([], None),
    "Entered": ([(-5, BROKEN)], 0),  # the platform has 19 of 20, entered by hand
}
ADJUSTMENTS = """student,score,add,late_days,partner,note
Prompt Élève,,5,,Partner Élève,Report
Extended Élève,,,1,,
Overridden Élève,50,,,,<b>Regraded</b>
"""
IDS = {first: 101 + number for number, first in enumerate(CLASS)}


def entered(first):
    return "19.00" if first == "Entered" else ""


class Canvas:
    separator, encoding, key, column = ",", "utf-8-sig", "ID", "Homework 5 (42)"

    def entries(self, first, number, moment):
        yield f"élève{first.lower()}{'_LATE' * (moment > DUE)}_{IDS[first]}_{number}_hw.zip", None

    def export(self):
        yield ["Student", "ID", "SIS Login ID", "Section", "Quiz (7)", self.column]
        yield ["    Points Possible", "", "", "", "5.00", "20.00"]
        yield from ([f"Élève, {f}", i, f"u_{i}", "A", "4", entered(f)] for f, i in IDS.items())

    def id_of(self, row):
        return row["ID"] and int(row["ID"])

    def check(self, rows, pages, names):
        assert list(rows[0]) == ["Student", "ID", "Section", self.column]
        assert rows[0]["Student"].strip() == "Points Possible"
        for page in pages:  # the first two parts that are all digits must be one of the uploads
            user, attachment = [part for part in page.split("_") if part.isdecimal()][:2]
            assert any(f"_{user}_{attachment}_" in name for name in names)
        assert len(pages) == 6


class Moodle:
    separator, encoding, column = ",", "utf-8", "Grade"

    def entries(self, first, number, moment):
        yield f"{first} Élève_{IDS[first]}_assignsubmission_file/{2000 - number}.zip", None

    def export(self):
        yield [
            "Identifier",
            "Full name",
            "Status",
            "Grade",
            "Maximum Grade",
            "Last modified (submission)",
            "Last modified (grade)",
            "Feedback comments",
        ]
        for first, (uploads, _) in CLASS.items():
            when = (
                f"{DUE + timedelta(hours=uploads[-1][0]):%A, %d %B %Y, %I:%M %p}"
                if uploads
                else "-"
            )
            yield [
                f"Participant {IDS[first]}",
                f"{first} Élève",
                "",
                entered(first),
                "20.00",
                when,
                "-",
                "",
            ]

    def id_of(self, row):
        return int(row["Identifier"].removeprefix("Participant "))

    def check(self, rows, pages, names):
        assert all(
            float(row["Grade"]) <= 20 and row["Last modified (grade)"] == "-" for row in rows
        )
        assert (
            "27 of 20" in next(r for r in rows if "Prompt" in r["Full name"])["Feedback comments"]
        )
        form = r"[^_]+_\d+_assignsubmission_file/feedback\.html"
        assert len(pages) == 6 and all(re.fullmatch(form, page) for page in pages)


class Blackboard:
    separator, encoding, column = "\t", "utf-16", "Homework 5 [Total Pts: 20 Score] |664617"

    def entries(self, first, number, moment):
        stem = f"Homework_5_u_{IDS[first]}_attempt_{moment:%Y-%m-%d-%H-%M-%S}"
        yield f"{stem}.txt", f"Name: {first} Élève (u_{IDS[first]})\r\nAssignment: Homework_5\r\n"
        yield f"{stem}_hw.zip", None

    def export(self):
        yield ["Last Name", "First Name", "Username", "Quiz [Total Pts: 5] |11", self.column]
        yield from (
            ["Élève", f, f"u_{i}", "4", entered(f) or "Needs Grading"] for f, i in IDS.items()
        )

    def id_of(self, row):
        return int(row["Username"].removeprefix("u_"))

    def check(self, rows, pages, names):
        assert list(rows[0]) == ["Last Name", "First Name", "Username", self.column] and not pages


class Brightspace:
    separator, encoding, column = ",", "utf-8-sig", "Homework 5 Points Grade"

    def entries(self, first, number, moment):
        when = f"{moment:%b} {moment.day}, {moment:%Y} {int(f'{moment:%I%M}')} {moment:%p}"
        yield f"{5000 + IDS[first]}-77 - {first} Élève - {when}/hw.zip", None
        if first == "Late":
            yield "index.html", "<html>"

    def export(self):
        column = f"{self.column} <Numeric MaxPoints:20 Weight:10>"
        yield ["OrgDefinedId", "Last Name", "First Name", column, "End-of-Line Indicator"]
        yield from ([f"#{i}", "Élève", f, entered(f), "#"] for f, i in IDS.items())

    def id_of(self, row):
        return int(row["OrgDefinedId"].removeprefix("#"))

    def check(self, rows, pages, names):
        assert list(rows[0]) == ["OrgDefinedId", self.column, "End-of-Line Indicator"]
        assert {row["End-of-Line Indicator"] for row in rows} == {"#"} and len(pages) == 6
        assert {page.split("/")[0] for page in pages} <= {name.split("/")[0] for name in names}


def write_class(platform, data):
    with zipfile.ZipFile("download.zip", "w") as download:
        for first, (uploads, _) in CLASS.items():
            for hours, parts in uploads:
                work = zipped(submit("hw", **parts), "hw.zip").read_bytes()
                number, moment = 1000 + len(download.namelist()), DUE + timedelta(hours=hours)
                for name, text in platform.entries(first, number, moment):
                    download.writestr(name, text or work)
    with open("export.csv", "w", encoding=platform.encoding, newline="") as file:
        csv.writer(file, delimiter=platform.separator).writerows(platform.export())
    Path("r.toml").write_text(RUBRIC)
    Path("a.csv").write_text(ADJUSTMENTS, "utf-8")
    options = "--gradebook export.csv --adjustments a.csv --rubric r.toml -j 1 -o out".split()
    return ["grade", "download.zip", "--data", data, "--assignment", "Homework 5", *options]


def by_first_name(rows):
    return {next(first for first in CLASS if first in row["name"]): row for row in rows}


@pytest.mark.parametrize(
    "platform", [Canvas(), Moodle(), Blackboard(), Brightspace()], ids=lambda p: type(p).__name__
)
def test_a_mixed_class(flat, capsys, platform):
    name = type(platform).__name__.lower()
    assert call(main, *write_class(platform, flat)) == 0
    printed = capsys.readouterr().out
    assert f"Naming: {name} for 6 students" in printed and "already has 19.00" in printed
    rows = by_first_name(table("out/grades.csv"))
    assert len(rows) == len(table("out/grades.csv")) == len(CLASS)
    for first, (_, score) in CLASS.items():
        assert rows[first]["score"] == ("" if score is None else str(float(score))), first
    assert [rows[first]["late"] for first in ("Prompt", "Late", "Extended")] == ["no", "yes", "no"]

    imported = table(f"out/{name}.csv", platform.separator)
    found = {i: float(row[platform.column]) for row in imported if (i := platform.id_of(row))}
    most = 20 if name == "moodle" else 99
    kept = [first for first in CLASS if first not in ("Absent", "Entered")]
    assert found == {IDS[first]: min(CLASS[first][1] / 5, most) for first in kept}
    returned = Path(f"out/{name}-feedback.zip")
    pages = zipfile.ZipFile(returned).namelist() if returned.exists() else []
    platform.check(imported, pages, zipfile.ZipFile("download.zip").namelist())

    for first, row in rows.items():  # the page gives the same account
        for page in Path("out/feedback").glob(f"*{first}*"):
            text = re.sub(r"<.*?>", " ", page.read_text("utf-8")).replace("&#39;", "'")
            assert f"Final score: {float(row['score']):g}" in text and row["file"] in text
            assert all(step.split(": ")[0] in text for step in row["account"].split("; "))
            assert not re.search(
                "<img src=x>|<b>Regraded|Needs a decision", page.read_text("utf-8")
            )
    assert "failed (import_error)" in rows["Resubmitted"]["account"]


def test_reruns_run_nothing_say_what_changed_and_lose_nothing(flat, capsys):
    command = write_class(Canvas(), flat)
    call(main, *command)
    edit("out/grades.csv", "Report", "my own remark")
    Path("out/feedback/mine.html").write_text("mine")
    edit(
        "export.csv", '"Élève, Late",102,u_102,A,4,', '"Élève, Late",102,u_102,A,4,24.00'
    )  # imported
    edit("export.csv", "u_103,A,4,", "u_103,A,4,EX", "u_101,A,4,", "u_101,A,4,A-")
    Path("a.csv").write_text("student,attempt,late_days,score\n106,2,,\n102,,1,\n108,,,10")
    capsys.readouterr()
    call(main, *command)
    printed = capsys.readouterr().out
    assert "Ran 0 of 7" in printed and "Extended is excused" in printed
    assert re.search(r"Changed: Élève, Resubmitted \(106\), 130 -> 0 \(.*Attempt: 1 of 2", printed)
    scores = {row["ID"]: row["Homework 5 (42)"] for row in table("out/canvas.csv")}
    assert (scores["102"], scores["108"], {"101", "103"} & set(scores)) == ("26.0", "2.0", set())
    assert not list(Path("out/feedback").glob("*Partner*"))  # it would show an earlier score

    command.remove("--adjustments"), command.remove("a.csv")
    edit("r.toml", "[late]", "[score]\npoints = 10\nextra_credit = []\n[late]")
    call(main, *command)
    rows = by_first_name(table("out/grades.csv"))
    assert (rows["Prompt"]["score"], rows["Resubmitted"]["score"]) == ("10.0", "0.0")
    assert "my own remark" in Path("out/grades.edited-1.csv").read_text("utf-8")
    assert Path("out/feedback/mine.html").exists() and Path("out/grades.csv.bak").exists()


def test_without_an_export_no_assignment_gets_scores_out_of_other_points(flat):
    command = write_class(Canvas(), flat)[:6]
    for more, column, score in (
        ((), "Homework 5, out of 100", 130),
        (("--points", 20), "Homework 5", 26),
    ):
        call(main, *command, "-o", "out", "-j", 1, *more)
        assert {row["ID"]: float(row[column]) for row in table("out/canvas.csv")}["101"] == score


def test_a_killed_batch_resumes_to_the_same_file(flat, capsys, tmp_path):
    for i in range(6):
        submit(f"in/student {i}", weights=sound_weights(i + 1), top="import time; time.sleep(0.2)")
    command = ["grade", "in", "--data", str(flat), "-j", "1", "-o"]
    settings = environment() | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-m", "course", *command, "out"], env=settings
    ) as process:
        while not list(Path("out").glob("evidence/[!.]*")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    call(main, *command, "out")
    assert "Ran 6" not in capsys.readouterr().out
    call(main, *command, "straight")
    assert Path("out/grades.csv").read_bytes() == Path("straight/grades.csv").read_bytes()

    shutil.copy("in/student 5/fconvnet.th", "in/student 0")
    submit("in/student 0", top="# fixed")
    call(main, *command, "out")
    assert "Ran 1 of 6" in capsys.readouterr().out
    assert table("out/grades.csv")[0]["score"] == "130.0"
    twins = Path("out/overview.html").read_text("utf-8").split("<h3>")[2]
    assert twins.count("<a ") == 2 and "student 0" in twins and "student 5" in twins
