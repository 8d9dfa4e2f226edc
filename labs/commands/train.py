"""python -m labs train: one recipe on one data set."""

import argparse

from labs.api import train_run


def main(args: argparse.Namespace) -> None:
    train_run(
        **{k: value for k, value in vars(args).items() if value is not None and k != "command"}
    )
