"""Each gene's least-squares fit on the classes, with batches and covariates as additive effects.

The batches and covariates are the nuisance terms. The classes are fitted first, and the nuisance terms are
then fitted to what the classes leave. That needs only sums by class, and the products of X with each term.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import Job, Output, Tile, Totals
from gpusel.engine.view import View
from gpusel.errors import Name
from gpusel.inputs.design import Design, DesignError
from gpusel.statistics.by_class import Statistics
from gpusel.statistics.jobs import TallyJob
from gpusel.statistics.subsets import Subset, reduce_each
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import Array, namespace, to_float64, to_host
from gpusel_kernels.blocks import Sparse, with_values

_SINGULAR = 1e-9
"""The share of a nuisance term's own variation under which other terms are taken to explain all of it."""


class Nuisance(NamedTuple):
    """The part of the model that depends on the design alone. Its q terms are the batches, then covariates."""

    class_means: Floats
    """The mean of each term in each class, of shape (classes, q)."""
    whitening: Floats
    """Of shape (q, rank). It turns what the classes leave of the terms into orthonormal columns."""
    families: Positions
    """For each class, a number that it shares with the classes that some chain of batches links it to."""
    covariates: Floats | None
    """The covariates of the samples that take part, centred and scaled."""

    @classmethod
    def of(cls, design: Design) -> "Nuisance":
        groups, families = design.groups, np.zeros(design.groups.n_classes, dtype=np.int64)
        if design.batches is None and design.covariates is None:
            return cls(np.empty((groups.n_classes, 0)), np.empty((0, 0)), families, None)
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        def indicators(codes: Positions) -> "sparse.csr_array":
            return sparse.csr_array((np.ones(groups.size), (np.arange(groups.size), codes[groups.rows])))

        classes, terms, covariates = indicators(groups.codes), [], None
        if design.batches is not None:
            terms.append(indicators(design.batches.groups.codes))
            cells = classes.T @ terms[0]
            families = connected_components(sparse.block_array([[None, cells], [cells.T, None]]))[1]
            families = families[: groups.n_classes]
        if design.covariates is not None:
            covariates = design.covariates[groups.rows]
            covariates = (covariates - covariates.mean(axis=0)) * (np.ptp(covariates, axis=0) > 0)
            covariates /= np.maximum(np.abs(covariates).max(axis=0), np.finfo(float).tiny)
            terms.append(sparse.csr_array(covariates))
        table = sparse.hstack(terms, format="csr")
        sums, products = (classes.T @ table).toarray(), (table.T @ table).toarray()
        means, lengths = sums / groups.sizes[:, None], np.sqrt(np.maximum(np.diag(products), 1))
        values, vectors = np.linalg.eigh((products - sums.T @ means) / np.outer(lengths, lengths))
        kept = values > _SINGULAR
        found = cls(means, vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None], families, covariates)
        partners = np.bincount(families)[families] > 1
        design.require_shared_batches(
            partners if design.reference is None else families == families[design.reference]
        )
        # A contrast can be estimated only if it does not lean on a direction that the terms leave undetermined.
        leaning = np.abs(found.contrasts(means / lengths, design.reference) @ vectors[:, ~kept]).max(
            axis=1, initial=0
        )
        for code in np.flatnonzero(leaning * np.sqrt(groups.size) > 1e-5).tolist():
            raise DesignError.about(
                "covariates",
                f"Class {design.name(code)} is confounded with ",
                Name("covariates"),
                ", which alone tell it from the others. No analysis can separate them; leave that covariate out.",
            )
        return found

    def contrasts(self, table: Array, reference: int | None) -> Array:
        """Each class's row of a (classes, any) table, less the reference's row or the mean of the other rows.

        The other rows are those of its own family, as it cannot be compared with any other class.
        """
        if reference is not None:
            return table - table[reference]
        xp, members = namespace(table), np.bincount(self.families)
        if len(members) == 1:
            found = table - table.mean(axis=0)
            found *= len(table) / (len(table) - 1)
            return found
        means = xp.asarray((self.families == np.arange(len(members))[:, None]) / members[:, None]) @ table
        factors = (members / np.maximum(members - 1, 1))[self.families, None]
        return (table - means[xp.asarray(self.families)]) * xp.asarray(factors)

    def variances(self, sizes: Positions, reference: int | None) -> Floats:
        """The variance of each class's contrast, of shape (classes,), for a residual variance of 1."""
        if reference is None:
            others = np.maximum(np.bincount(self.families)[self.families] - 1, 1)
            own = 1 / sizes + (np.bincount(self.families, 1 / sizes)[self.families] - 1 / sizes) / others**2
        else:
            own = 1 / sizes + 1 / sizes[reference]
        return own + (self.contrasts(self.class_means @ self.whitening, reference) ** 2).sum(axis=1)

    def freedom(self, n_samples: int) -> int:
        """The residual degrees of freedom."""
        return n_samples - len(self.families) - self.whitening.shape[1]


@dataclass(frozen=True)
class LinearModel:
    """The fit of every gene. It holds statistics on the backend's side, and never X."""

    stats: Statistics
    nuisance: Nuisance
    effects: Array | None = None
    """Each gene's coordinates along the orthonormal nuisance columns, of shape (rank, genes), if there are any."""

    @property
    def freedom(self) -> int:
        return self.nuisance.freedom(self.stats.n)

    def class_means(self) -> Array:
        """The mean of `x - shift` in each class, had all classes had the same batches and covariates."""
        means = self.stats.sums / self.stats.sizes
        if self.effects is not None:
            terms, shares = self.nuisance.class_means, to_host(self.stats.sizes) / self.stats.n
            leverage = (terms - (shares * terms).sum(axis=0)) @ self.nuisance.whitening
            means -= namespace(means).asarray(leverage) @ self.effects
        return means

    def differences(self) -> Array:
        """Each class's contrast, of shape (classes, genes), in the units of x."""
        return self.nuisance.contrasts(self.class_means(), self.stats.contrast.reference)

    def residual_squares(self) -> Array:
        """Each gene's residual sum of squares, in the units of x times the gene's `boost`."""
        stats, xp = self.stats.boosted(), namespace(self.stats.sums)
        found = stats.squares.sum(axis=0) - (1 / stats.sizes[:, 0]) @ (stats.sums * stats.sums)
        if self.effects is not None:
            effects = self.effects if self.stats.boost is None else self.effects * self.stats.boost
            found -= (effects * effects).sum(axis=0)
        return xp.maximum(found, 0)


def fit_linear(view: View, design: Design, stats: Statistics, batch_sums: Array | None = None) -> LinearModel:
    """Covariates take one more pass over X, and so do batches unless their sums are given."""
    nuisance = Nuisance.of(design)
    if not nuisance.whitening.size:
        return LinearModel(stats, nuisance)
    shift, jobs = to_host(stats.shift), []
    if design.batches is not None and batch_sums is None:
        jobs.append(Subset(None, TallyJob(design.batches.groups, shift)))
    if nuisance.covariates is not None:
        jobs.append(Subset(design.groups.rows, _ProductsJob(nuisance.covariates, shift)))
    parts = [batch_sums] * (batch_sums is not None) + [found["sums"][0] for found in reduce_each(view, jobs)]
    with view.backend.activate():
        xp = namespace(stats.sums)
        products = parts[0] if len(parts) == 1 else xp.concatenate(parts)
        whitening = nuisance.whitening.T
        effects = xp.asarray(whitening) @ products
        effects -= xp.asarray(whitening @ nuisance.class_means.T) @ stats.sums
    return LinearModel(stats, nuisance, effects)


@dataclass
class _ProductsJob(Job):
    """For each covariate and gene, the sum of the covariate times `x - shift`."""

    covariates: Floats
    shift: Floats
    label = "Fitting the covariates"

    def outputs(self) -> dict[str, Output]:
        return {"sums": Output((1, self.covariates.shape[1]))}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        block, xp = tile.block, backend.xp
        own = xp.asarray(self.covariates[tile.window.rows])
        shift = xp.asarray(self.shift[tile.window.columns])
        if isinstance(block, Sparse):
            products = (with_values(block, to_float64(block.data)).T.as_matrix() @ own).T
            out["sums"][0] += products - own.sum(axis=0)[:, None] * shift
        else:
            out["sums"][0] += own.T @ (to_float64(block) - shift)
