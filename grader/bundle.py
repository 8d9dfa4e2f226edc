"""Pack your source and weights into ID.zip, and rehearse the official grading on it."""

import argparse
import re
import sys
import zipfile
from pathlib import Path

from upconv import cli
from upconv.errors import UserError


class Refused(Exception):
    pass


def bundle(folder: Path, target: Path, data: Path) -> int:
    """Returns the grader's exit code. An earlier zip is replaced only by one that passes."""
    # Imported here so that --help is instant.
    from grader.feedback import STALE
    from grader.rehearsal import rehearse
    from grader.report import failure_text, score_line
    from grader.rubric import load_rubric
    from grader.scoring import judge
    from upconv.data.dataset import open_split
    from upconv.files import atomic_file, walk_source

    rubric, valid = load_rubric(), open_split(data, "valid")
    files = [path for path in walk_source(folder) if path.suffix != ".zip" and path.is_file()]
    try:
        with atomic_file(target) as draft:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip_:
                for path in files:
                    zip_.write(path, "homework" / path.relative_to(folder))
            print(f"Grading the zip as the official grader will, on {valid.folder}.", flush=True)
            result = judge(rehearse(draft, valid, rubric), rubric, valid.info, str(data))
            if result.status != "ok":
                raise Refused
    except Refused:
        print(failure_text(result), flush=True)
        print(f"{target} was not written. Fix that and bundle again.", file=sys.stderr)
        return 1
    evidence, limits = result.evidence, rubric.limits
    print(f"{result.message}\n{score_line(result)}")
    print(
        f"It took {evidence.cpu_seconds:.0f} of {limits.seconds:g} s, and "
        f"{evidence.memory_mb:.0f} of {limits.memory_mb:g} MB."
    )
    if rubric.retrain.counts:
        print("Retraining counts in this course. Try it: python -m grader homework --retrain")
    ending = f"WARNING: {STALE}" if evidence.stale else "Hand it in."
    print(f"Wrote {target} ({len(files)} files, {target.stat().st_size / 1e6:.1f} MB). {ending}")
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
        raise UserError(f"There is no folder {folder}. Run: python bundle.py homework ID")
    if not re.fullmatch(r"\w[\w .@+-]{0,99}", args.id):
        raise UserError(f"{args.id!r} cannot be a file name. Use letters, digits, - and _.")
    return bundle(folder, Path(args.id.removesuffix(".zip") + ".zip"), cli.find_data(args.data))
