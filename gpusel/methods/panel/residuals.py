"""How the candidates vary together within the classes, from a bounded, seeded draw of the samples."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Job, Output, Tile, Totals, Window
from gpusel.engine.steps import LogNormalize, apply
from gpusel.engine.view import View
from gpusel.methods.panel.moments import class_weights
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.subsets import Subset, reduce_each
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import Array, comparison_type, to_host
from gpusel_kernels.blocks import densify, take_genes, values_of
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import spans

DRAWN_SAMPLES = 3000
"""About this many samples are read. They give each correlation to within about 0.02."""
_FEWEST_OF_A_CLASS = 4
_PIECE = 1024
"""How many samples are held in float64 at a time."""
_ROUNDING = 1e-14
"""Residuals whose mean square is under this share of the gene's squared range are rounding error."""


class Residuals(NamedTuple):
    """What the classes, batches and covariates leave of some genes in the drawn samples. It is on the host."""

    correlation: Floats
    """Of shape (genes, genes). A gene of which nothing is left has only zeros."""
    counts: Positions
    """How many samples were drawn from each class."""
    ratios: Floats | None
    """With batches or covariates, of shape (classes, genes): each class's variance over the pooled one."""


def residuals(prepared: Prepared, genes: Positions) -> Residuals:
    """One pass over X, which keeps only the drawn samples of these genes."""
    groups, view, xp = prepared.groups, prepared.view, prepared.backend.xp
    rows, (rising, places) = drawn_rows(groups), np.unique(genes, return_inverse=True)
    raw, codes = _raw_values(view, rows, rising), groups.codes[rows]
    counts, shares = np.bincount(codes), class_weights(groups.sizes)
    weights, adjusted = np.sqrt(shares / counts)[codes], prepared.linear_model().effects is not None
    span = (prepared.high - prepared.low)[rising]
    scale, fitted = xp.asarray((span > 0) / np.where(span > 0, span, 1)), _Fitted(prepared, rising)
    products, by_class = xp.zeros((len(genes), len(genes))), xp.zeros((len(counts), len(genes)))
    for piece in spans(len(rows), _PIECE):
        values = _scored_values(view, xp.asarray(raw[piece]), rows[piece], rising)
        values -= xp.asarray(fitted(rows[piece]))
        values *= scale
        values *= xp.asarray(weights[piece, None])
        values = values.take(xp.asarray(places), axis=1)
        products += values.T @ values
        if adjusted:
            members = np.arange(len(counts))[:, None] == codes[piece]
            by_class += xp.asarray(members / shares[:, None]) @ (values * values)
    correlation = to_host(products)
    squares = np.diag(correlation)
    inverse = (squares > _ROUNDING) / np.sqrt(np.maximum(squares, _ROUNDING))
    correlation *= inverse
    correlation *= inverse[:, None]
    return Residuals(correlation, counts, to_host(by_class) * inverse**2 if adjusted else None)


def drawn_rows(groups: Groups) -> Positions:
    """All samples if there are few, and else a draw from each class that follows its weight. Rows rise."""
    if groups.size <= DRAWN_SAMPLES:
        return groups.rows
    quotas = np.maximum(np.ceil(DRAWN_SAMPLES * class_weights(groups.sizes)), _FEWEST_OF_A_CLASS)
    random, drawn = np.random.default_rng(0), []
    for code, quota in enumerate(quotas):
        members = groups.members(code)
        drawn.append(random.choice(members, min(int(quota), len(members)), replace=False))
    return np.sort(np.concatenate(drawn))


class _Fitted:
    """The values that the classes, batches and covariates predict for some genes."""

    def __init__(self, prepared: Prepared, genes: Positions) -> None:
        model, at = prepared.linear_model(), prepared.backend.xp.asarray(genes)
        self._design, self._covariates, stats = prepared.design, model.nuisance.covariates, model.stats
        self._by_class = to_host(stats.sums[:, at] / stats.sizes + stats.shift[at])
        self._by_term = None
        if model.effects is not None:
            # There is one row for each batch, and then one for each covariate.
            self._by_term = model.nuisance.whitening @ to_host(model.effects[:, at])
            self._by_class -= model.nuisance.class_means @ self._by_term

    def __call__(self, rows: Positions) -> Floats:
        design, by_term = self._design, self._by_term
        fitted = self._by_class[design.groups.codes[rows]]
        if by_term is not None and design.batches is not None:
            fitted += by_term[design.batches.groups.codes[rows]]
        if by_term is not None and self._covariates is not None:
            own = self._covariates[np.searchsorted(design.groups.rows, rows)]
            fitted += own @ by_term[-own.shape[1] :]
        return fitted


def _raw_values(view: View, rows: Positions, genes: Positions) -> Array:
    """`X[rows][:, genes]` before normalising and filling, as a dense array, from one pass."""
    source, view = view.matrix.source, replace(view, steps=())
    if source.major == GENES:  # Whichever of the rows and the genes are stored whole are taken first.
        view, genes = view.take(genes), np.arange(len(genes))
    job = _GatherJob(len(rows), genes, comparison_type(source.dtype))
    return reduce_each(view, [Subset(rows, job)])[0]["values"]


def _scored_values(view: View, raw: Array, rows: Positions, genes: Positions) -> Array:
    """A float64 copy of those raw values after the view's steps, which need not run on the rest of X."""
    steps = [
        replace(step, scale=step.scale[rows]) if isinstance(step, LogNormalize) else step.take(genes)
        for step in view.steps
    ]
    return values_of(apply(steps, Tile(raw, Window.whole(raw.shape)), view.backend.threads).block)


@dataclass
class _GatherJob(Job):
    """Copies some genes, which rise, into one dense array."""

    n_samples: int
    genes: Positions
    dtype: type[np.floating]
    label = "Reading the candidates"
    scratch = 8

    def outputs(self) -> dict[str, Output]:
        return {"values": Output((self.n_samples, len(self.genes)), along=None, dtype=self.dtype)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        rows, columns = tile.window
        first, last = np.searchsorted(self.genes, [columns.start, columns.stop]).tolist()
        if first < last:
            own = backend.xp.asarray(self.genes[first:last] - columns.start)
            out["values"][rows, first:last] = densify(take_genes(tile.block, own))
