"""Out-of-band pickling of a batch, so that its large arrays lie in shared memory and are copied at most once."""

import copyreg
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from ringfeed import _core
from ringfeed._compat.multiprocessing import registered_reducers
from ringfeed._worker.batch_memory import buffer_at


def _reduce_array(array: npt.NDArray[Any]) -> Any:
    dtype = array.dtype
    if dtype.hasobject or dtype.kind == "T":
        return NotImplemented
    described = dtype.char if dtype.isbuiltin == 1 else dtype
    if array.nbytes < _core.LEAST_SHARED:
        return np.ndarray, (array.shape, described, bytearray(array.tobytes()))
    dense = np.ascontiguousarray(array)
    return np.ndarray, (array.shape, described, buffer_at(dense.__array_interface__["data"][0], dense.nbytes, dense))


class BatchPickler(pickle.Pickler):
    """It also sends what multiprocessing can, such as a connection. With no `attach_buffer`, all stays in band."""

    def __init__(self, attach_buffer: Callable[[pickle.PickleBuffer], bool] | None = _core.attach_buffer) -> None:
        self._out = io.BytesIO()

        # torch's reducers pass descriptors, which only a live worker can hand over.
        extra = registered_reducers().items()
        self.dispatch_table = copyreg.dispatch_table | {k: v for k, v in extra if not k.__module__.startswith("torch")}
        super().__init__(self._out, 5, buffer_callback=attach_buffer)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray or kind is np.memmap:
            return _reduce_array(value)
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            return _reduce_tensor(value)
        return NotImplemented

    def dumps(self, value: object) -> bytes:
        try:
            self.dump(value)
            return self._out.getvalue()
        finally:
            self.clear_memo()
            self._out.seek(0)
            self._out.truncate()


def _reduce_tensor(tensor: Any) -> Any:
    global _reduce_tensor
    from ringfeed._worker.tensors import reduce_tensor as _reduce_tensor

    return _reduce_tensor(tensor)
