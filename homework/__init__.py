"""The assignment: edit models.py and train.py."""
