"""The original course's way to make the zip: python bundle.py homework ID."""

from grader import bundle
from upconv import cli

if __name__ == "__main__":
    cli.run(bundle.main)
