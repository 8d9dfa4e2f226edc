"""The facts that the homework, the data and the grader must agree on."""

CLASSES = ("background", "enemy", "object", "power-up", "player", "tile")
BACKGROUND, ENEMY, OBJECT, POWER_UP, PLAYER, TILE = range(len(CLASSES))

# The colour of each class in a *-lbl.png file.
COLOURS = ((0, 0, 0), (255, 0, 0), (0, 255, 0), (255, 255, 0), (0, 0, 255), (255, 255, 255))

# A network sees (RGB / 255 - MEAN) / STD.
MEAN = (0.354, 0.488, 0.564)
STD = (0.246, 0.286, 0.362)

# The frames in a generated data set. The built-in one has no test split.
SPLIT_SIZES = {"train": 1600, "valid": 400, "test": 400}

MODEL_FILE = "models.py"
WEIGHTS_FILE = "fconvnet.th"

# The label of a pixel that counts nowhere. Only the labs' data sets have such pixels.
VOID = 255
