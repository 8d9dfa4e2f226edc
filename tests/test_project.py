import ast
import re
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, python, submit

MAY_IMPORT = {
    "upconv": set(),
    "homework": {"upconv"},
    "grader": {"upconv"},
    "course": {"grader", "upconv"},
    "labs": {"upconv"},
}
HEAVY = (
    "import atexit, runpy, sys; atexit.register(lambda: print('heavy:', {0} & set(sys.modules)))"
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    used = {name for path in (ROOT / package).rglob("*.py") for name in imports(path)}
    assert used & {*MAY_IMPORT, "benchmarks"} <= {package, *MAY_IMPORT[package]}


def test_the_model_needs_only_torch():
    assert set(imports(ROOT / "homework" / "models.py")) == {"torch"}


def loaded(module, watched, *arguments):
    code = f"{HEAVY.format(watched)}; runpy.run_module({module!r}, run_name='__main__')"
    return python("-c", code, *arguments).split("heavy: ")[1].splitlines()[0]


@pytest.mark.parametrize("module", ["grader", "course", "labs", "homework.bundle", "bundle"])
def test_help_imports_nothing_heavy(module):
    assert loaded(module, {"torch", "numpy", "matplotlib"}, "--help") == "set()"


def test_the_graders_main_process_imports_neither_torch_nor_the_submission(flat):
    assert loaded("grader", {"torch", "homework"}, submit("hw"), "--data", flat) == "set()"


def test_a_wheel_works_in_an_empty_folder_and_stays_untouched(tmp_path, flat, monkeypatch):
    from hatchling.builders.wheel import WheelBuilder

    monkeypatch.chdir(ROOT)
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site, empty = tmp_path / "site", tmp_path / "empty"
    zipfile.ZipFile(wheel).extractall(site)
    before = set(site.rglob("*"))
    empty.mkdir()
    for command in (
        ("course", "handout", "out"),
        ("homework.train", "-i", 2),
        ("homework.bundle",),
    ):
        python("-m", *command, "--data", flat, cwd=empty, path=site)
    made = ("homework/models.py", "homework/fconvnet.th", "bundle.py", "submission.zip", "out/img")
    assert all((empty / name).exists() for name in made) and set(site.rglob("*")) == before


def test_links_in_the_docs_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert Path(page.parent, target).exists(), f"{page.name}: {target}"
