"""The assignment: edit metrics.py, losses.py, models.py and train.py."""
