"""Masks as pictures (masks.py), and figures drawn with matplotlib (figures.py)."""
