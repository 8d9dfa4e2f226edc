"""IoU (intersection over union), which your score comes from."""

from torch import Tensor


def class_iou(confusion: Tensor) -> Tensor:
    """The IoU of each class [C], from a float confusion matrix [C, C].

    confusion[t, p] is the number of pixels of true class t that were predicted as class p.
    IoU = intersection / union. Add a tiny number to the union, since a class may be absent.
    """
    # BEGIN SOLUTION
    intersection = confusion.diagonal()
    union = confusion.sum(0) + confusion.sum(1) - intersection
    return intersection / (union + 1e-6)
    # END SOLUTION
    """ # BEGIN PROMPT
    raise NotImplementedError  # exercise 1
    """  # END PROMPT
