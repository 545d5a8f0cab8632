"""What each class is compared with: the rest of the samples, or one reference class."""

from dataclasses import dataclass

from gpusel_kernels.arrays import Array


@dataclass(frozen=True)
class Contrast:
    """Applies to tables of shape (classes, genes) whose entries add up over samples, such as sums and counts.

    Against a reference, the reference's own row compares it with itself and means nothing.
    """

    reference: int | None = None

    def both(self, table: Array, total: Array | None = None) -> Array:
        """The total over a class and what it is compared with. Against the rest its shape is (genes,).

        In all three methods, `total` is the table added up over the classes, if the caller has that.
        """
        if self.reference is not None:
            return table + table[self.reference]
        return table.sum(axis=0) if total is None else total

    def other(self, table: Array, total: Array | None = None) -> Array:
        """The entry of what each class is compared with. Against a reference its shape is (1, genes)."""
        if self.reference is not None:
            return table[self.reference : self.reference + 1]
        return self.both(table, total) - table

    def sides_at(self, table: Array, total: Array, codes: Array, genes: Array) -> tuple[Array, Array]:
        """The entries at some classes and genes, and those of what the classes are compared with."""
        own = table[codes, genes]
        return own, total[genes] - own if self.reference is None else table[self.reference][genes]
