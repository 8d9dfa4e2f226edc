"""Pack your source and weights into ID.zip, and rehearse the official grading on it."""

if not __package__:
    raise SystemExit("In the folder that holds homework/, run: python -m homework.bundle YOUR_ID")

from pathlib import Path

from grader import bundle
from upconv import cli

if __name__ == "__main__":
    cli.run(lambda: bundle.main(Path(__file__).parent))
