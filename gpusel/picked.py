"""The values of a few genes, normalised and filled as they were for a selection."""

from typing import Any

import numpy as np

from gpusel.inputs.matrix import as_data
from gpusel.methods.results import Selection
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.study import Study
from gpusel_kernels.arrays import Array, to_host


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
        n_genes = data.matrix.source.shape[1]
        names, named = data.matrix.genes, not np.array_equal(picked.genes, picked.indices)
        if picked.indices.max(initial=0) >= n_genes or (
            named and names is not None and list(names[picked.indices]) != list(picked.genes)
        ):
            raise ValueError(
                "X has other genes than the selection. Pass the same X, use_raw and gene_symbols."
            )
        resources |= {"normalize": picked.settings["normalize"], "target_sum": picked.settings["target_sum"]}
        options = resources | {
            "missing": "mean",
            "layer": layer,
            "use_raw": use_raw,
            "gene_symbols": gene_symbols,
        }
        study = Study.of(
            X, y, {} if isinstance(X, Prepared) else options, labelled=picked.classes is not None
        )
        self.prepared = study.prepared()
        self.classes, self.groups = self.prepared.classes, self.prepared.groups

    def dense(self, genes: Array) -> Array:
        """Samples x these columns, on the host."""
        return to_host(self.prepared.view.dense(genes))

    def names(self, genes: Array) -> list[str]:
        """The symbol of each column where there is one, else its name or position."""
        ids, symbols = self.matrix.genes, self.matrix.symbols
        plain = genes if ids is None else ids[genes]
        better = plain if symbols is None else symbols[genes]
        return [b if isinstance(b, str) and b else str(a) for a, b in zip(plain, better, strict=True)]
