"""python -m labs list: the studies and the networks."""

import argparse

from labs.recipe import NETWORKS
from labs.study import STUDIES, load_study


def main(_: argparse.Namespace) -> None:
    print("Studies, for python -m labs run STUDY:")
    for name in STUDIES:
        study = load_study(name)
        print(f"  {name:<14}{study.question} ({len(study.variants)} x {study.seconds:g} s)")
    print("Networks, for python -m labs train --network NAME:")
    for name, description in NETWORKS.items():
        print(f"  {name:<14}{description}")
