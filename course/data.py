"""python -m course data: a term's data set, generated from a secret or converted from your own."""

import argparse
import hashlib
import re
import secrets
from pathlib import Path

from course.convert import convert
from upconv.data.info import DatasetInfo, write_info
from upconv.data.layouts import DataOptions
from upconv.errors import UserError
from upconv.files import atomic_folder
from upconv.game import SPLIT_SIZES
from upconv.game.generate import write_splits

SECRET_FILE = "test-secret.txt"
MAX_FRAMES = 100_000


def read_secret(path: Path) -> str:
    secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch("[0-9a-f]{64}", secret):
        raise UserError(f"{path} is not a {SECRET_FILE} that python -m course data wrote.")
    return secret


def generate(args: argparse.Namespace) -> None:
    sizes = {split: getattr(args, split) or size for split, size in SPLIT_SIZES.items()}
    if max(sizes.values()) > MAX_FRAMES:
        raise UserError(f"A split can have at most {MAX_FRAMES:,} frames.")
    secret = read_secret(args.secret) if args.secret else secrets.token_hex(32)
    # Students have the generator. From a seed that they could guess, they could draw more frames.
    seed = hashlib.sha256(f"{secret} {args.seed or ''}".encode(errors="replace")).hexdigest()
    with atomic_folder(args.folder) as draft:
        write_splits(draft, seed, sizes, args.jobs)
        write_info(draft, DatasetInfo(frames=sizes, seed=args.seed))
        (draft / SECRET_FILE).touch(mode=0o600)
        (draft / SECRET_FILE).write_text(secret + "\n")
    print(f"Wrote {args.folder}: {', '.join(f'{n} {split}' for split, n in sizes.items())} frames.")
    print(f"Keep test/ and {SECRET_FILE} to yourself. python -m course handout leaves both out.")


def main(args: argparse.Namespace) -> None:
    names = "seed secret jobs" if args.source else "size classes void images masks"
    if given := [f"--{name}" for name in names.split() if getattr(args, name) is not None]:
        raise UserError(f"{given[0]} {'does not go with' if args.source else 'needs'} --from.")
    if args.source:
        limits = {split: getattr(args, split) for split in SPLIT_SIZES}
        convert(args.source, args.folder, DataOptions.from_arguments(args), args.size, limits)
    else:
        generate(args)
