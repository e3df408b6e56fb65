"""A DataLoader that stands in for torch's."""

from ringfeed.torch._accelerate import prepare
from ringfeed.torch._loader import DataLoader

__all__ = ["DataLoader", "prepare"]

DataLoader.__module__ = prepare.__module__ = __name__
