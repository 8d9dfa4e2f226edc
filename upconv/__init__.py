"""The toolbox: data sets (data/), training runs (training/), pictures (viz/), frames (game/)."""
