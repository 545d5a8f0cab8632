"""The values of a few genes, normalised and filled as they were for a selection."""

from typing import Any

import numpy as np

from gpusel.engine.backends import Resources
from gpusel.engine.view import open_view
from gpusel.files.dataset import Dataset
from gpusel.inputs.labels import as_labels
from gpusel.inputs.matrix import as_data
from gpusel.results import Selection
from gpusel.statistics.preparing import Preparation, Prepared, prepare, sample_totals
from gpusel_kernels.arrays import Array, beside, to_host
from gpusel_kernels.groups import Groups


class PickedValues:
    """The arguments are those that `gpusel.select` got. Without labels, `classes` is None."""

    def __init__(
        self,
        picked: Selection,
        X: Any,
        y: Any = None,
        layer: str | None = None,
        use_raw: bool = False,
        gene_symbols: str | None = None,
        **resources: Any,
    ) -> None:
        if not isinstance(picked, Selection):
            raise TypeError(f"picked must be what gpusel.select returns, not a {type(picked).__name__}.")
        data = as_data(X, y, layer, use_raw, gene_symbols)
        self.picked, self.matrix = picked, data.matrix
        n_samples, n_genes = data.matrix.source.shape
        names, named = data.matrix.genes, not np.array_equal(picked.genes, picked.indices)
        if picked.indices.max() >= n_genes or (
            named and names is not None and list(names[picked.indices]) != list(picked.genes)
        ):
            raise ValueError(
                "X has other genes than the selection. Pass the same X, use_raw and gene_symbols."
            )
        if y is None and picked.classes is not None and isinstance(X, Dataset):
            y = X.y
        labels = None if y is None else as_labels(y, data)
        self.classes = labels.classes if labels else None
        self.groups = labels.groups if labels else Groups.single(n_samples)
        self._how = Preparation(picked.settings["normalize"], picked.settings["target_sum"], "mean")
        self._view = open_view(data.matrix, Resources(**resources))
        self._totals = sample_totals(self._view, self.groups, self._how.normalize)

    def prepared(self, genes: Array) -> tuple[Prepared, Array]:
        """Only these columns, and where each one is among them."""
        distinct, places = np.unique(genes, return_inverse=True)
        return prepare(self._view.take(distinct), self.groups, self._how, self._totals), places

    def dense(self, genes: Array) -> Array:
        """Samples x these columns, on the host."""
        prepared, places = self.prepared(genes)
        values = prepared.view.dense(places)
        with beside(values):
            return to_host(values)

    def names(self, genes: Array) -> list[str]:
        """The symbol of each column where there is one, else its name or position."""
        ids, symbols = self.matrix.genes, self.matrix.symbols
        plain = genes if ids is None else ids[genes]
        better = plain if symbols is None else symbols[genes]
        return [b if isinstance(b, str) and b else str(a) for a, b in zip(plain, better, strict=True)]
