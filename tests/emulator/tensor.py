"""A GPU tensor from some other library."""

import sys


class ForeignTensor:
    """A copy of `values` on the current device, real or emulated, that offers only DLPack and a shape."""

    def __init__(self, values):
        self._array = sys.modules["cupy"].array(values)
        self.shape = self._array.shape

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("cannot convert a GPU tensor to a NumPy array")
