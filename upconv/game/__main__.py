"""python -m upconv.game FOLDER [SEED]: draw train/ and valid/. Other commands run this for you."""

import sys
from pathlib import Path

from upconv import cli
from upconv.files import atomic_folder
from upconv.game import SPLIT_SIZES
from upconv.game.generate import write_splits
from upconv.game.worlds import BUILTIN_SEED


def main(folder: str, seed: str = BUILTIN_SEED) -> None:
    with atomic_folder(Path(folder), shared=True) as draft:
        write_splits(draft, seed, {split: SPLIT_SIZES[split] for split in ("train", "valid")})


if __name__ == "__main__":
    cli.run(lambda: main(*sys.argv[1:]))
