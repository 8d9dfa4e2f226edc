"""The toolbox: data sets, crops, losses, metrics, checkpoints and plots."""
