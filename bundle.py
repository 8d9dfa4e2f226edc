"""The original course's way to make the zip: python bundle.py homework ID."""

from upconv import bundling, cli

if __name__ == "__main__":
    cli.run(bundling.main)
