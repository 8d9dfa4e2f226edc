"""Pack a homework's source and weights into ID.zip, and check that the grader can score it."""

import argparse
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from upconv import cli
from upconv.files import atomic_file, walk_source


def bundle(folder: Path, target: Path, data: Path | None) -> int:
    """Returns the grader's exit code. An earlier zip is replaced only by one that passes."""
    files = [path for path in walk_source(folder) if path.suffix != ".zip"]
    try:
        with atomic_file(target) as draft:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip_:
                for path in files:
                    zip_.write(path, "homework" / path.relative_to(folder))
            options = [] if data is None else ["--data", str(data)]
            check = [sys.executable, "-m", "grader", str(draft.resolve()), "--check", *options]
            subprocess.run(check, check=True)
    except subprocess.CalledProcessError as error:
        print(f"{target} was not written. Mend that and bundle again.", file=sys.stderr)
        return error.returncode
    print(f"Wrote {target} ({len(files)} files, {target.stat().st_size / 1e6:.1f} MB). Hand it in.")
    return 0


def main(folder: Path | None = None) -> int:
    """Without `folder`, the command line gives it."""
    program = "python bundle.py" if folder is None else "python -m homework.bundle"
    parser = argparse.ArgumentParser(program, description=__doc__)
    if folder is None:
        parser.add_argument("folder", type=Path, help="homework")
    parser.add_argument(
        "id", nargs="?", default="submission", metavar="ID", help="your id (default: submission)"
    )
    cli.add_data_option(parser)
    args = parser.parse_args()
    folder = folder or args.folder
    if not folder.is_dir():
        raise cli.UserError(f"There is no folder {folder}. Run: python bundle.py homework ID")
    if not re.fullmatch(r"\w[\w .@+-]{0,99}", args.id):
        raise cli.UserError(f"{args.id!r} cannot be a file name. Use letters, digits, - and _.")
    return bundle(folder, Path(args.id.removesuffix(".zip") + ".zip"), args.data)
