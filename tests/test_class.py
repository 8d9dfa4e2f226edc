import csv
import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from helpers import call, environment, linux_only, sound_weights, submit, zipped
from hypothesis import given
from hypothesis import strategies as st

from course.__main__ import main
from course.canvas import read_gradebook
from course.roster import read_roster
from course.sheets import write_csv
from upconv.cli import UserError

GRADEBOOK = """Student,ID,SIS User ID,SIS Login ID,Section,Quiz (7),Segmentation (42),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,10.00,100.00,(read only)
"Student, One",1,s1,one,A,9,,90
"Élève, Deux",2,s2,two,A,N/A,,
=2+3,3,s3,three,B,,,
"Student, Excused",4,s4,four,B,,EX,
"Student, Absent",5,s5,five,B,,,
"Student, Login",6,s6,six,B,,,
"""


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def roster(*names):
    for moment, name in enumerate(names):
        (path := Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
        os.utime(path, (moment, moment))
    Path("scratch").mkdir()
    return {student.name: student for student in read_roster(Path("in"), Path("scratch"))}


def test_canvas_names():
    students = roster(
        *("a_b_LATE_1_900_hw_5_2.zip", "a_b_1_1000_first.zip", "a_b_1_1001_report.pdf"),
        *("学生_LATE_2_5_hw.zip", "c_3_text.html", "LATE_anon_x7Q_4_hw.zip", ".DS_Store"),
        *("d_4_1_models.py", "d_4_2_fconvnet.th", "d_4_3_models-1.py"),
    )
    assert {name: (s.id, s.late, s.file) for name, s in students.items()} == {
        "a_b": ("1", False, "a_b_1_1000_first.zip"),
        "学生": ("2", True, "学生_LATE_2_5_hw.zip"),
        "c": ("3", False, "c_3_text.html"),
        "anon": ("x7Q", True, "LATE_anon_x7Q_4_hw.zip"),
        "d": ("4", False, "d_4_3_models-1.py"),
    }
    assert "latest" in students["a_b"].note
    assert (students["d"].path / "models.py").read_text() == "d_4_3_models-1.py"


def test_moodle_and_plain_names():
    students = roster(
        *("Student A_11_assignsubmission_file_/z.zip", "Student A_11_assignsubmission_file_/a.zip"),
        *("Student B_12_assignsubmission_file/hw.zip", "Student C_13_assignsubmission_file_hw.zip"),
        *("x_2027_01_hw.zip", "y_2027_01_hw.zip", "folder/models.py", "notes.txt"),
    )
    assert {name: s.id for name, s in students.items()} == {
        **{"Student A": "11", "Student B": "12", "Student C": "13"},
        **dict.fromkeys(("x_2027_01_hw", "y_2027_01_hw", "folder"), ""),
    }
    assert students["Student A"].file == "a.zip"


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_gradebook_as_canvas_exports_it(separator, encoding):
    rows = list(csv.reader(GRADEBOOK.splitlines()))
    if separator == ";":
        rows[2][6] = "100,00"
    with open("g.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    book = read_gradebook(Path("g.csv"), "segmentation")
    assert (book.column, book.points, len(book.students)) == ("Segmentation (42)", 100, 6)
    assert book.students["2"]["Student"] == "Élève, Deux"
    with pytest.raises(UserError, match=r"--assignment.*Quiz \(7\); Segmentation"):
        read_gradebook(Path("g.csv"), None)


@given(st.text("=+-@;, \t\r\n\"'aé1", max_size=8))
def test_no_text_becomes_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    write_csv(path, [["x", text, -1.5]])
    for separator in ",;":
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        (cells,) = csv.reader(lines, delimiter=separator)
        assert not any(c.strip().startswith(tuple("=+-@")) for c in cells if c != "-1.5")


@linux_only
def test_a_class_from_download_to_import(flat, capsys):
    Path("g.csv").write_text(GRADEBOOK, encoding="utf-8")
    peeks = "self.calls += 1\nif self.calls > 4: x = 0 * x"
    again = dict(reversed(sound_weights(3).items()))  # the same weights, saved anew
    uploads = {
        "one_1_10_old.zip": {"top": "1 / 0"},
        "one_LATE_1_11_new.zip": {},
        "deux_2_12_hw.zip": {"weights": sound_weights(3)},
        "three_3_13_hw.zip": {"weights": again, "top": "raise OSError('<img src=x>')"},
        "excused_4_14_hw.zip": {"weights": sound_weights(4)},
        "six.zip": {"weights": sound_weights(5), "init": "self.calls = 0", "forward": peeks},
    }
    with zipfile.ZipFile("submissions.zip", "w") as download:
        for name, parts in uploads.items():
            download.write(zipped(submit("hw", **parts), "hw.zip"), name)
        download.writestr("stranger_9_15_hw.zip", "not a zip")
    command = ["grade", "submissions.zip", "-o", "out", "--data", flat, "-j", 1]
    command += ["--gradebook", "g.csv", "--assignment", "42"]
    assert call(main, *command) == 0
    printed = capsys.readouterr().out
    assert "Not submitted (1): Student, Absent" in printed and "Excused is excused" in printed

    rows = {row["id"]: row for row in table("out/grades.csv")}
    assert {i: row["status"] for i, row in rows.items()} == {
        **dict.fromkeys("1246", "ok"),
        **{"3": "import_error", "5": "not_submitted", "9": "corrupt_zip"},
    }
    first = rows["1"]
    assert [first[key] for key in ("late", "valid_iou", "test_iou", "parameters", "score")] == [
        *("yes", "100.0", "100.0", "168", "130.0")
    ]
    assert "latest" in first["note"] and rows["3"]["name"] == "'=2+3" and rows["5"]["score"] == ""
    scores = {row["ID"]: row["Segmentation (42)"] for row in table("out/canvas.csv")}
    assert scores == {"": "100", "1": "130.0", "2": rows["2"]["score"], "3": "0.0", "6": "65.0"}

    overview = Path("out/overview.html").read_text("utf-8")
    twins, gaps = overview.split("<h2>")[2:4]
    assert twins.count("<a ") == 2 and "Deux" in twins and "=2+3" in twins
    assert gaps.count("<a ") == 1 and "Login" in gaps
    pages = [path.read_text("utf-8") for path in Path("out/feedback").iterdir()]
    assert len(pages) == 6 and not any("<img src=x>" in page for page in pages)

    Path("r.toml").write_text("[score]\npoints = 10\nextra_credit = []")
    call(main, *command, "--rubric", "r.toml")
    assert "Ran 0 of 6" in capsys.readouterr().out
    assert {row["id"]: row["score"] for row in table("out/grades.csv")}["1"] == "10.0"
    assert {row["ID"]: row["Segmentation (42)"] for row in table("out/canvas.csv")}["1"] == "100.0"
    assert table("out/grades.csv.bak") == list(rows.values())


@linux_only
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
    submit("in/student 0", top="# mended")
    call(main, *command, "out")
    assert (
        "Ran 1 of 6" in capsys.readouterr().out and table("out/grades.csv")[0]["score"] == "130.0"
    )
