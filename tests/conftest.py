import os
import shutil
import sys
from contextlib import closing

import pytest
import torch
from helpers import ROOT, paint_frames
from hypothesis import settings

from grader.launch import ConfinedLauncher, Launcher
from upconv.game.generate import write_splits

torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep the caches of Hypothesis, matplotlib and torch in a temporary folder."""
    import tempfile

    if "UPCONV_TEST_CACHE" not in os.environ:
        folder = os.environ["UPCONV_TEST_CACHE"] = tempfile.mkdtemp(prefix="upconv-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        for name in (
            "HYPOTHESIS_STORAGE_DIRECTORY",
            "MPLCONFIGDIR",
            "TORCHINDUCTOR_CACHE_DIR",
            "HF_HOME",
            "WANDB_CACHE_DIR",
            "WANDB_CONFIG_DIR",
            "WANDB_DATA_DIR",
            "XDG_CACHE_HOME",
        ):
            os.environ[name] = folder
        os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
        os.environ["HF_HUB_OFFLINE"] = os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def flat(tmp_path_factory):
    """Frames whose colours are their labels, so that a network can be exactly right."""
    folder = tmp_path_factory.mktemp("flat")
    for seed, (split, count) in enumerate((("train", 4), ("valid", 5), ("test", 3))):
        paint_frames(folder / split, count, seed)
    return folder


@pytest.fixture(scope="session")
def game(tmp_path_factory):
    folder = tmp_path_factory.mktemp("game")
    write_splits(folder, "tests", {"train": 40, "valid": 10, "test": 8}, 1)
    return folder


@pytest.fixture(scope="session")
def launcher(flat):
    """The official one where there is one. It is also the quick one."""
    chosen = ConfinedLauncher([flat], threads=1) if sys.platform == "linux" else Launcher(1)
    with closing(chosen):
        yield chosen


@pytest.fixture
def homework(tmp_path):
    """A copy of the reference solution in the current folder."""
    (tmp_path / "homework").mkdir()
    for path in (ROOT / "homework").glob("*.py"):
        shutil.copy(path, tmp_path / "homework")
    return tmp_path / "homework"


@pytest.fixture
def no_downloads(monkeypatch):
    """Pretrained networks get random weights, and only block 7 of DINOv2 does any work."""
    import timm

    create = timm.create_model

    def offline(name, pretrained, **options):
        if "dinov2" not in name:
            return create(name, False, **options)
        torch.manual_seed(0)
        vit, skip = create(name, False, depth=1, init_values=1.0), torch.nn.Identity()
        skip.attn = torch.nn.Identity()
        vit.blocks = torch.nn.Sequential(*[skip] * 6, *vit.blocks, *[skip] * 5)
        return vit

    monkeypatch.setattr(timm, "create_model", offline)
