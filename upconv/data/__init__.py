"""Data sets: what one is, every layout that is read, the decoded cache, and crops."""

from upconv.data.cache import Frames, load_frames
from upconv.data.crops import Cropper
from upconv.data.images import Pixels
from upconv.data.info import VOID, DatasetInfo

__all__ = ["VOID", "Cropper", "DatasetInfo", "Frames", "Pixels", "load_frames"]
