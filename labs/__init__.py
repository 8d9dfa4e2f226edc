"""Studies beyond the assignment: other networks, losses and data sets."""
