"""Which class each sample is in, in the forms that kernels walk."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusel_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Groups:
    """Class codes on the host: int32, from 0 to `n_classes - 1`, or -1 for a sample that is left out.

    A cross-validation fold is the same matrix with more samples left out.
    """

    codes: Array
    n_classes: int

    @classmethod
    def single(cls, n_samples: int) -> "Groups":
        """Every sample, in one class."""
        return cls(np.zeros(n_samples, dtype=np.int32), 1)

    def __getitem__(self, rows: slice) -> "Groups":
        codes = self.codes[rows]
        return self if len(codes) == len(self.codes) else Groups(codes, self.n_classes)

    def only(self, rows: Array) -> "Groups":
        """Leave out all samples but these (positions or a mask)."""
        if getattr(rows, "dtype", None) == np.bool_:  # Arithmetic is several times faster than a random mask.
            return Groups((self.codes + 1) * rows - 1, self.n_classes)
        codes = np.full_like(self.codes, -1)
        codes[rows] = self.codes[rows]
        return Groups(codes, self.n_classes)

    def pooled(self) -> "Groups":
        """The same samples, in one class."""
        return Groups(np.minimum(self.codes, 0), 1)

    @cached_property
    def size(self) -> int:
        """How many samples take part."""
        return int(np.count_nonzero(self.codes >= 0))

    @cached_property
    def rows(self) -> Array:
        """The samples that take part, in rising order."""
        return np.flatnonzero(self.codes >= 0)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes + 1, minlength=self.n_classes + 1)[1:]

    @cached_property
    def starts(self) -> Array:
        """Where each class begins in `order`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @cached_property
    def order(self) -> Array:
        """The samples that take part, class by class."""
        narrow = self.codes.astype(np.min_scalar_type(-self.n_classes))  # NumPy sorts narrow keys fastest.
        return np.argsort(narrow, kind="stable")[len(self.codes) - self.size :]

    def members(self, code: int) -> Array:
        """The samples of one class, in rising order."""
        return self.order[self.starts[code] : self.starts[code + 1]]

    def chunks(self, size: int) -> tuple[Array, Array]:
        """Cut `order` into runs of one class and at most `size` samples: their bounds, and their classes."""
        counts = -(-self.sizes // size)
        classes = np.repeat(np.arange(self.n_classes), counts)
        nth = np.arange(len(classes)) - (np.cumsum(counts) - counts)[classes]
        starts = self.starts[classes] + nth * self.sizes[classes] // counts[classes]
        return np.append(starts, self.starts[-1]), classes
