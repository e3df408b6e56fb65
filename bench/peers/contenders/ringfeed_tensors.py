"""ringfeed's DataLoader for torch, which gives tensors."""

from functools import partial

import ringfeed.torch
from contenders import ringfeed_arrays

load = partial(ringfeed_arrays.load, kind=ringfeed.torch.DataLoader)
