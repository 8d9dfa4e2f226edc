"""Beyond the assignment: other networks, losses and data sets. docs/labs.md is the guide.

From Python, `labs.load(RUN)` opens a finished run and `labs.train(DATA, ...)` makes one.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labs.api import Model


def load(run: Any, device: str | None = None, precision: str = "float32") -> "Model":
    """A finished run, from its folder or its address in a bucket."""
    from labs.api import Model  # here, so that the command line's --help is instant

    return Model(run, device, precision)


def train(data: Any = None, **options: Any) -> "Model":
    """Like python -m labs train, whose options it takes, with _ in place of -."""
    from labs.api import Model, train_run

    return Model(train_run(data, **options), options.get("device"))
