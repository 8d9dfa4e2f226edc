"""Test each exercise on small known inputs, and say which are done. This gives no points."""

if not __package__:
    raise SystemExit("In the folder that holds homework/, run: python -m homework.check")

from grader import exercises
from upconv import cli

from . import losses, metrics, train

if __name__ == "__main__":
    cli.run(lambda: exercises.main(metrics, losses, train))
