"""A DataLoader that stands in for torch's."""

from ringfeed.torch._accelerate import prepare
from ringfeed.torch.loader import DataLoader

__all__ = ["DataLoader", "prepare"]
