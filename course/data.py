"""python -m course data: a term's data set, with a test split that its seed does not give away."""

import argparse
import json
import re
import secrets
from pathlib import Path

from upconv.cli import UserError
from upconv.files import atomic_folder
from upconv.game.generate import write_splits

SECRET_FILE, MANIFEST = "test-secret.txt", "dataset.json"
DATA_FORMAT = 1
MAX_FRAMES = 100_000


def read_secret(path: Path) -> str:
    secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch("[0-9a-f]{64}", secret):
        raise UserError(f"{path} is not a {SECRET_FILE} that python -m course data wrote.")
    return secret


def main(args: argparse.Namespace) -> None:
    sizes = {"train": args.train, "valid": args.valid, "test": args.test}
    if max(sizes.values()) > MAX_FRAMES:
        raise UserError(f"A split can have at most {MAX_FRAMES:,} frames.")
    seed = secrets.token_hex(4) if args.seed is None else args.seed
    secret = read_secret(args.secret) if args.secret else secrets.token_hex(32)
    with atomic_folder(args.folder) as draft:
        write_splits(draft, seed, sizes, secret, args.jobs)
        manifest = {"format": DATA_FORMAT, "seed": seed, "frames": sizes}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        (draft / SECRET_FILE).touch(mode=0o600)
        (draft / SECRET_FILE).write_text(secret + "\n")
    frames = ", ".join(f"{size} {split}" for split, size in sizes.items())
    print(f"Wrote {args.folder}: {frames} frames from the seed {seed!r}.")
    print(f"Keep test/ and {SECRET_FILE} to yourself. python -m course handout leaves both out.")
