"""The values of a few genes, normalised and filled as they were for a selection."""

from typing import Any, NamedTuple, cast

import numpy as np

from gpusel.engine.view import Matrix, View
from gpusel.methods.selection import Selection
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import Preparation, Survey, Values, fit_values, normalized, require_counts
from gpusel.statistics.scale import Samples
from gpusel.statistics.study import DataOptions, Study
from gpusel.types import Floats, Names, Positions
from gpusel_kernels.arrays import to_host
from gpusel_kernels.groups import Groups


class Summary(NamedTuple):
    """Some genes' means, and the shares of samples in which they are not 0, both of shape (groups, genes)."""

    means: Floats
    detected: Floats


class PickedValues:
    """Reads the genes that it is asked for, and no others.

    The arguments are those that `gpusel.select` got. With `labelled`, the labels that X brings are used even
    if the selection used none. Only counts that are not `Prepared` cost a pass over all genes, for their totals.
    """

    def __init__(
        self,
        picked: Selection,
        X: Any,
        y: Any = None,
        *,
        labelled: bool = False,
        batch: Any = None,
        covariates: Any = None,
        **options: Any,
    ) -> None:
        require_selection(picked)
        labelled |= picked.classes is not None
        study = Study.of(
            X, y, cast(DataOptions, options), labelled=labelled, batch=batch, covariates=covariates
        )
        self.picked, self.matrix, self.design = picked, study.data.matrix, study.design
        self.classes, self.groups = self.design.classes, self.design.groups
        _require_same_genes(picked, self.matrix)
        self._view = _as_scored(study, picked.settings["target_sum"])

    def dense(self, genes: Positions) -> Floats:
        """These columns, in any order, as a host array of shape (samples, genes)."""
        if not len(genes):
            return np.empty((self._view.shape[0], 0))
        values, places = self._filled(genes, self.groups)
        return to_host(values.view.dense(places))

    def summary(self, genes: Positions, groups: Groups) -> Summary:
        """These columns, summed up for each group without being made dense. No group may be empty."""
        values, places = self._filled(genes, groups)
        stats, sizes = values.moments.stats, groups.sizes[:, None]
        sums, shift, nonzero = (to_host(a)[..., places] for a in (stats.sums, stats.shift, stats.nonzero))
        low, high = values.moments.low[places], values.moments.high[places]
        # Rounding must not make a constant gene vary, or give a mean to a group that has only zeros.
        return Summary(np.clip(sums / sizes + shift, low, high) * (nonzero > 0), nonzero / sizes)

    def names(self, genes: Positions) -> list[str]:
        """What to call these columns."""
        ids, symbols = self.matrix.genes, self.matrix.symbols
        return gene_names(genes if ids is None else ids[genes], None if symbols is None else symbols[genes])

    def _filled(self, genes: Positions, groups: Groups) -> tuple[Values, Positions]:
        """The distinct ones of these genes with their gaps filled, and the place of each gene among them."""
        distinct, places = np.unique(genes, return_inverse=True)
        how, survey = Preparation(normalize=None, missing="mean"), Survey(self.picked.settings["scale"])
        return fit_values(self._view.take(distinct), groups, how, survey), places


def gene_names(ids: Names, symbols: Names | None) -> list[str]:
    """Each gene's symbol where it has one, and else its name or position."""
    pairs = zip(ids, ids if symbols is None else symbols, strict=True)
    return [symbol if isinstance(symbol, str) and symbol else str(name) for name, symbol in pairs]


def require_selection(picked: object) -> None:
    if not isinstance(picked, Selection):
        raise TypeError(f"picked must be what gpusel.select returns, not a {type(picked).__name__}.")


def _require_same_genes(picked: Selection, matrix: Matrix) -> None:
    named = matrix.genes is not None and not np.array_equal(picked.genes, picked.indices)
    if (picked.indices >= matrix.source.shape[1]).any() or (
        named and list(np.asarray(matrix.genes)[picked.indices]) != list(picked.genes)
    ):
        raise ValueError("X has other genes than the selection. Pass the same X, use_raw and gene_symbols.")


def _as_scored(study: Study, target_sum: float | None) -> View:
    """The view of X, normalised to the selection's total if it had one."""
    raw = study.opened()
    if target_sum is None:
        return raw
    known = study.data.values.survey.samples if isinstance(study.data, Prepared) else None
    samples = known or Samples.in_view(raw)
    require_counts(raw, study.design.groups, samples)
    return normalized(raw, samples.total, target_sum)
