"""Pack your source and weights into ID.zip, and check that the grader can score it."""

if not __package__:
    raise SystemExit("In the folder that holds homework/, run: python -m homework.bundle YOUR_ID")

from pathlib import Path

from upconv import bundling, cli

if __name__ == "__main__":
    cli.run(lambda: bundling.main(Path(__file__).parent))
