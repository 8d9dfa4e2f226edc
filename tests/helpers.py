import csv
import os
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from grader.measure import measure
from grader.rubric import load_rubric
from grader.scoring import judge
from upconv.data.dataset import open_split
from upconv.data.info import DatasetInfo

ROOT = Path(__file__).parents[1]
REAL = ROOT.parent / "shared" / "data"
INFO = DatasetInfo()
COLOURS, MEAN, STD = INFO.colours, INFO.mean, INFO.std
real_data = pytest.mark.skipif(not REAL.is_dir(), reason="needs the real data sets")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's confinement")

# Gives each 2x2 block the class whose colour is nearest, which is exact on paint_frames().
SOUND = """
import torch
from torch import nn

class FConvNetModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 6, 1, stride=2)
        self.up = nn.ConvTranspose2d(6, 6, 2, stride=2, bias=False)
        #init

    def forward(self, x):
        #forward
        return self.up(self.down(x))
"""


def sound_weights(classes=6):
    """With fewer than six `classes`, the later ones are never predicted."""
    colours = (torch.tensor(COLOURS) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
    bias = -(colours**2).sum(1) / 2
    bias[classes:] = -1000
    return {
        "down.weight": colours.view(6, 3, 1, 1),
        "down.bias": bias,
        "up.weight": torch.eye(6).view(6, 6, 1, 1).repeat(1, 1, 2, 2),
    }


def source(top="", init="", forward=""):
    def block(code):
        return textwrap.indent(textwrap.dedent(code).strip(), " " * 8).lstrip()

    code = SOUND.replace("#init", block(init)).replace("#forward", block(forward))
    return textwrap.dedent(top) + "\n" + code


def submit(folder, code=None, weights=None, **parts):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "models.py").write_text(code or source(**parts), encoding="utf-8")
    if isinstance(weights, bytes):
        (folder / "fconvnet.th").write_bytes(weights)
    else:
        torch.save(sound_weights() if weights is None else weights, folder / "fconvnet.th")
    return folder


def zipped(folder, target, prefix="homework/", extra=None):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(Path(folder).rglob("*.*")):
            archive.writestr(prefix + path.relative_to(folder).as_posix(), path.read_bytes())
        for name, content in (extra or {}).items():
            archive.writestr(name, content)
    return Path(target)


def paint_frames(folder, count, seed=0, size=(32, 48), classes=6):
    """Returns the labels."""
    folder.mkdir(parents=True)
    blocks = np.random.default_rng(seed).integers(classes, size=(count, size[0] // 2, size[1] // 2))
    labels = blocks.repeat(2, 1).repeat(2, 2).astype(np.uint8)
    for i, label in enumerate(labels):
        for end in ("img", "lbl"):
            Image.fromarray(np.array(COLOURS, np.uint8)[label]).save(folder / f"{i:05d}-{end}.png")
    return labels


def grade(path, data, launcher, official=False, rules=None, **limits):
    rubric = load_rubric()
    rubric = replace(
        rubric, limits=replace(rubric.limits, **limits), rules=replace(rubric.rules, **rules or {})
    )
    test = open_split(data, "test") if official else None
    evidence = measure(Path(path), open_split(data, "valid"), test, rubric.limits, launcher)
    return judge(evidence, rubric, INFO, "flat", official)


def environment(path=ROOT):
    return {**os.environ, "PYTHONPATH": str(path), "OMP_NUM_THREADS": "1"}


def python(*arguments, code=0, cwd=None, path=ROOT):
    """Run a command as a user would, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environment(path), capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def call(main, *arguments):
    """Run a command's main() in this process, which saves importing torch again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["upconv", *map(str, arguments)])
        return main()


def table(path, separator=","):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=separator))


def edit(path, *pairs):
    """Replace each old text, which must be there, by the new one after it."""
    text = Path(path).read_text("utf-8")
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    Path(path).write_text(text, "utf-8")


def put(path, pixels, palette=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.asarray(pixels))
    if palette:
        image.putpalette(palette)
    image.save(path, **options)
