"""The right file of the right student counts."""

import csv
import os
import zipfile
from pathlib import Path

import pytest
from helpers import submit, zipped
from hypothesis import given
from hypothesis import strategies as st

from course.adjustments import read_adjustments
from course.platforms import read_gradebook
from course.roster import Student, read_roster
from course.tables import csv_text
from grader.rubric import load_rubric
from upconv.errors import UserError

LIMITS = load_rubric().limits
GRADEBOOK = [
    ["Student", "ID", "SIS Login ID", "Section", "Quiz (7)", "Segmentation (42)"],
    ["", "", "", "", "", "Manual Posting"],
    ["    Points Possible", "", "", "", "10.00", "20.00"],
    ["Élève, Deux", "123", "two", "A", "N/A", ""],
    ["Student, Test", "9", "x", "A", "", ""],
]


def save(rows, separator=",", encoding="utf-8"):
    with open("g.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return Path("g.csv")


def roster(*names, naming=None, gradebook=None):
    for name in names:
        (path := Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    scratch = Path(f"scratch{len(os.listdir())}")
    return {s.name: s for s in read_roster(Path("in"), scratch, LIMITS, naming, gradebook)[1]}


def files(student):
    return [attempt.file for attempt in student.attempts]


def test_canvas_names():
    again = "d_4_905_models-0f8fad5b-d9cb-469f-a165-70867728950e.py"
    students = roster(
        *("a_b_LATE_1_900_hw_5_2.zip", "a_b_1_1000_first.zip", "a_b_1_1001_report.pdf"),
        *("学生_LATE_2_950_hw.zip", "c_3_text.html", "LATE_anon_x7Q_940_hw.zip", ".DS_Store"),
        *("d_4_901_models.py", "d_4_902_fconvnet.th", "d_4_903_models-1-1.py", again),
        *("team_1_123_960_hw.zip", "e_7_970_5_final.zip"),
    )
    assert {n: (s.id, s.attempts[-1].upload.late, files(s)[-1]) for n, s in students.items()} == {
        "a_b": ("1", False, "a_b_1_1000_first.zip"),
        "学生": ("2", True, "学生_LATE_2_950_hw.zip"),
        "c": ("3", False, "c_3_text.html"),
        "anon": ("x7Q", True, "LATE_anon_x7Q_940_hw.zip"),
        "d": ("4", False, again),
        "team_1": ("123", False, "team_1_123_960_hw.zip"),
        "e": ("7", False, "e_7_970_5_final.zip"),
    }
    models = [(attempt.path / "models.py").read_text() for attempt in students["d"].attempts]
    assert models == ["d_4_901_models.py", "d_4_903_models-1-1.py", again]
    assert (students["d"].attempts[-1].path / "fconvnet.th").exists()


def test_names_that_only_look_like_canvas_stop_the_command():
    with pytest.raises(UserError, match=r"different students.*--naming"):
        roster("hw_5_1001_ann.zip", "hw_5_1002_bob.zip")
    assert list(roster(naming="plain")) == ["hw_5_1001_ann", "hw_5_1002_bob"]
    assert list(roster(naming="canvas")) == ["hw"]


def test_a_group_name_that_ends_in_a_number():
    with pytest.raises(UserError, match="'team' with the id 1 or 'team_1' with the id 123"):
        roster("team_1_123_456_hw.zip")
    assert roster(naming="canvas-groups")["team_1"].id == "123"
    assert roster(gradebook=read_gradebook(save(GRADEBOOK), "42", None)[1])["team_1"].id == "123"


def test_a_later_zip_of_logs_hides_nothing():
    Path("in").mkdir()
    zipped(submit("hw"), "in/a_1_10_hw.zip")
    zipped("nowhere", "in/a_1_11_logs.zip", extra={"events.txt": ""})
    assert files(roster("b_2_12_hw.zip")["a"]) == ["a_1_10_hw.zip"]


def test_moodles_order_is_the_zips_and_not_the_file_times():
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name, year in (("z.zip", 2027), ("a.zip", 2020)):
            entry = zipfile.ZipInfo(f"A_11_assignsubmission_file_/{name}", (year, 1, 1, 0, 0, 0))
            archive.writestr(entry, "")
    (student,) = read_roster(Path("all.zip"), Path("scratch"), LIMITS, None, None)[1]
    assert files(student) == ["z.zip", "a.zip"]


def test_moodle_and_plain_names():
    students = roster(
        *("Student B_12_assignsubmission_file/hw.zip", "Student C_13_assignsubmission_file_hw.zip"),
        *("x_2027_01_hw.zip", "y_2027_01_hw.zip", "folder/models.py", "notes.txt"),
    )
    assert {name: s.id for name, s in students.items()} == {
        **{"Student B": "12", "Student C": "13"},
        **dict.fromkeys(("x_2027_01_hw", "y_2027_01_hw", "folder"), ""),
    }


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("split_names", [False, True])
def test_canvas_exports(separator, encoding, split_names):
    rows = [
        [cell.replace(".00", ",00") if separator == ";" else cell for cell in r] for r in GRADEBOOK
    ]
    if split_names:
        rows = [[*row[0].partition(", ")[::2], *row[1:]] for row in rows]
        rows[0][:2] = "LastName", "FirstName"
    platform, book = read_gradebook(save(rows, separator, encoding), "segmentation", None)
    assert (platform.name, book.column, book.points) == ("canvas", "Segmentation (42)", 20)
    assert [(person.name, person.id) for person in book.people] == [("Élève, Deux", "123")]
    with pytest.raises(UserError, match=r"--assignment.*Quiz \(7\); Segmentation"):
        read_gradebook(Path("g.csv"), None, None)


def test_a_moodle_worksheet_in_another_language():
    header = [
        "ID",
        "Vollständiger Name",
        "Status",
        "Bewertung",
        "Bestwertung",
        "Änderbar",
        "Zuletzt",
    ]
    rows = [
        [f"Teilnehmer/in{i}", f"Person {i}", "Abgegeben", "", "20,00", "Ja", "-"] for i in (5, 6)
    ]
    platform, book = read_gradebook(save([header, *rows], ";"), None, None)
    assert (platform.name, book.column, book.points) == ("moodle", "Bewertung", 20)
    assert [(person.name, person.id) for person in book.people] == [
        ("Person 5", "5"),
        ("Person 6", "6"),
    ]


STUDENTS = [Student("Élève, Deux", "0012"), Student("Same Name", "3"), Student("Same Name", "4")]


def test_adjustments_as_a_spreadsheet_saves_them():
    rows = [["Decisions"], [], ["Student", "Add", "Late days", "Partner"], ["deux élève", "2,5"]]
    rows += [["12", "+1", "2", "3.0"], ["", "", "", ""]]
    found = read_adjustments(save(rows, ";", "cp1252"), STUDENTS)
    assert (found["0012"].add, found["0012"].late_days, found["3"].partners) == (3.5, 2, {"0012"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "student,score\n3,1\nEleve Deux,5",
            "row 3: there is no student 'Eleve Deux'. Did you mean",
        ),
        ("student,score\nSame Name,5", r"row 2: .*could be Same Name \(3\) or"),
        ("student,score\n3,95%", "row 2: score must be a number"),
        ('student,score\n3,"1,250"', "row 2: score must be a number"),
        ("student,score\n3,9,5", "row 2: there is a cell under no heading"),
        ("student,score\n3,9\n3,8", "row 3: an earlier row"),
        ("student,attempt\n3,2", "row 2: .* has no attempt '2'"),
        ("student,submitted\n3,01/02/2027", "row 2: write the time as"),
        ("student,points\n3,2", "unknown column 'points'"),
        ("name,score\n3,2", "no row of headings"),
    ],
)
def test_a_bad_adjustment_names_its_row(text, words):
    Path("a.csv").write_text(text)
    with pytest.raises(UserError, match=f"a.csv.*{words}"):
        read_adjustments(Path("a.csv"), STUDENTS)


@given(st.text("=+-@;, \t\r\n\"'aé1", max_size=8))
def test_no_text_becomes_a_formula(text):
    for separator in ",;":
        lines = csv_text([["x", text, -1.5]]).splitlines()
        (cells,) = csv.reader(lines, delimiter=separator)
        assert not any(c.strip().startswith(tuple("=+-@")) for c in cells if c not in ("-1.5", "-"))
