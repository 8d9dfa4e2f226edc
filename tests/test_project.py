import ast
import re
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from helpers import ROOT, linux_only, python, submit

MAY_IMPORT = {
    "upconv": set(),
    "homework": {"grader", "upconv"},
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


def test_imports_never_run_in_a_circle():
    paths = [path for package in MAY_IMPORT for path in (ROOT / package).rglob("*.py")]
    modules = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): p
        for p in paths
    }
    graph = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                base = ".".join(filter(None, ("homework" * node.level, node.module)))
                inner = (f"{base}.{alias.name}" for alias in node.names)
                graph[name] |= {x if x in modules else base for x in inner} & modules.keys()
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)
    assert not any(
        "game" in other
        for name in graph
        if ".data" in name and "upconv" in name
        for other in graph[name]
    )


def test_the_model_needs_only_torch():
    assert set(imports(ROOT / "homework" / "models.py")) == {"torch", "typing"}


def loaded(module, watched, *arguments):
    code = f"{HEAVY.format(watched)}; runpy.run_module({module!r}, run_name='__main__')"
    return python("-c", code, *arguments).split("heavy: ")[1].splitlines()[0]


@pytest.mark.parametrize(
    "module", ["grader", "course", "labs", "homework.bundle", "homework.runs", "bundle"]
)
def test_help_imports_nothing_heavy(module):
    assert loaded(module, {"torch", "numpy", "matplotlib"}, "--help") == "set()"


def test_the_graders_main_process_imports_neither_torch_nor_the_submission(flat):
    assert loaded("grader", {"torch", "homework"}, submit("hw"), "--data", flat) == "set()"


@linux_only
def test_a_wheel_works_in_an_empty_folder_and_stays_untouched(tmp_path, flat, monkeypatch):
    from hatchling.builders.wheel import WheelBuilder

    monkeypatch.chdir(ROOT)
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site, empty = tmp_path / "site-packages", tmp_path / "empty"
    zipfile.ZipFile(wheel).extractall(site)
    before = set(site.rglob("*"))
    empty.mkdir()
    for command in (
        ("course", "new", "out"),
        ("homework.train", "-i", 2),
        ("homework.bundle",),
    ):
        python("-m", *command, "--data", flat, cwd=empty, path=site)
    made = ("homework/models.py", "homework/fconvnet.th", "bundle.py", "submission.zip", "out/img")
    assert all((empty / name).exists() for name in made) and set(site.rglob("*")) == before

    peek = "import grader.worker.guard as guard; guard._refusal = lambda *_: None\n"
    peek += f"print(open({str(site / 'course/kit/homework/models.py')!r}).read())"
    official = (
        "-m",
        "grader",
        submit(tmp_path / "hw", top=peek),
        "--data",
        flat,
        "--official",
        "-v",
    )
    printed = python(*official, cwd=empty, path=site, code=1)
    assert "PermissionError" in printed and "SOLUTION" not in printed


def test_links_in_the_docs_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert Path(page.parent, target).exists(), f"{page.name}: {target}"
