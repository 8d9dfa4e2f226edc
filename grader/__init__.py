"""Scores one submission.

The main process holds the labels and computes the score. It imports neither torch nor submitted
code: the modules under grader/worker/ do that, in a process that sees images only.
"""
