"""A generator of labelled platform-game frames.

A seed makes the art (sprites.py, worlds.py). A level is built from that art (levels.py), and a
camera takes frames of it (camera.py). generate.py writes them out as a data set.
"""

SPLIT_SIZES = {"train": 1600, "valid": 400, "test": 400}  # the built-in set has no test split
