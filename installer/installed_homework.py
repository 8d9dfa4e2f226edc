"""The `homework` package of an installed copy of Upconv.

Students edit the homework and save weights beside it, which must not happen in site-packages.
So this puts a copy into the current folder, and makes Python look for homework.* there.
"""

import shutil
import sys
from pathlib import Path

_kit, _here = Path(__file__).parents[1] / "course" / "kit", Path.cwd()
if not (_here / "homework").exists():
    shutil.copytree(_kit / "homework", _here / "homework", ignore=shutil.ignore_patterns("__pyc*"))
    if not (_here / "bundle.py").exists():
        shutil.copyfile(_kit / "bundle.py", _here / "bundle.py")
    print(f"Made {_here / 'homework'} for you to edit.", file=sys.stderr)
__path__ = [str(_here / "homework")]
