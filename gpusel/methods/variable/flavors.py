"""The flavours as methods of `select`. Each is given the kind of values that it needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpusel.engine.view import View
from gpusel.errors import InputError, Option, X
from gpusel.methods.registry import Method, Picks, Ranking, register
from gpusel.methods.request import Pool, Request
from gpusel.methods.variable.dispersion import DispersionFlavor, Dispersions
from gpusel.methods.variable.moments import BatchMoments, require_two_samples, unlogged_moments
from gpusel.methods.variable.ranks import TOP_GENES, BatchRanks
from gpusel.methods.variable.residuals import EFFORT, residual_variances
from gpusel.methods.variable.stabilising import require_loess, standardised_variances
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import fit_values
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.groups import Groups

_INSTEAD = "For other values, use ", Option("method", "pca_loading"), "."


class VariableGenes(Ranking):
    """A gene's score is its mean over the batches. Genes without one, such as constant genes, come last."""

    def __init__(
        self, scores: Floats, varying: Mask, order: Callable[[Positions, int], Positions], counts: bool
    ) -> None:
        """`order(genes, k)` ranks some genes, given that each batch votes for k of them."""
        self._scored, self._order = varying & np.isfinite(scores), order
        self.values = np.where(self._scored, scores, 0)
        self.settings = {"scale": "counts", "normalize": None, "target_sum": None} if counts else {}

    def pick(self, request: Request, pool: Pool) -> Picks:
        k, scored = pool.count(request.k, TOP_GENES), np.flatnonzero(pool.free & self._scored)
        ranked = scored[self._order(scored, k)] if len(scored) else scored
        picked = np.concatenate([pool.forced, ranked, np.flatnonzero(pool.free & ~self._scored)])[:k]
        return Picks(picked, self.values[picked], fields={"importances": self.values.copy()})


def log_moments(flavor: str, prepared: Prepared, batches: Groups) -> BatchMoments:
    """The moments from which a flavour that takes logarithms starts."""
    negative, base = prepared.low.min() < 0, prepared.log_base()
    if negative or (base is None and prepared.how.normalize is not None):
        found = "has negative values" if negative else "looks like neither"
        raise InputError(f"{flavor} needs counts or their logarithms, but ", X, f" {found}. ", *_INSTEAD)
    view = prepared.view
    return unlogged_moments(view, batches, base) if flavor == "seurat" else BatchMoments.of(view, batches)


def count_moments(flavor: str, prepared: Prepared, batches: Groups) -> tuple[View, BatchMoments]:
    """The values as they were before any normalising, and their moments. `normalize=None` vouches for them."""
    view, scale = prepared.raw, None if prepared.how.normalize is None else prepared.values.survey.scale
    if prepared.low.min() < 0:
        raise InputError(f"{flavor} needs counts, but ", X, " has negative values. ", *_INSTEAD)
    if scale == "logarithms":
        raise InputError(
            f"{flavor} needs counts, but ", X, " holds logarithms. Pass the counts, perhaps with ",
            Option("layer"), ", or use ", Option("method", "seurat"), ".",
        )  # fmt: skip
    if prepared.values.fills is not None:
        view = fit_values(view, prepared.groups, replace(prepared.how, normalize=None, target_sum=None)).view
    moments = BatchMoments.of(view, batches)
    if scale == "linear" and not moments.whole:
        raise InputError(f"{flavor} needs counts, but ", X, " does not look like them. ", *_INSTEAD)
    return view, moments


def _by_dispersion(flavor: DispersionFlavor, prepared: Prepared, request: Request) -> Ranking:
    batches = _batches(prepared)
    own = Dispersions.of(log_moments(flavor, prepared, batches), flavor, expressed_only=batches.n_classes > 1)
    scores = own.averages()["dispersions_norm"]
    return VariableGenes(scores, prepared.varying, partial(_by_votes, own), counts=False)


def _by_counts(flavor: str, prepared: Prepared, request: Request) -> Ranking:
    batches, samples = _batches(prepared), prepared.values.survey.samples
    view, moments = count_moments(flavor, prepared, batches)
    if flavor == "pearson_residuals":
        depths = samples.total if samples is not None and prepared.values.fills is None else None
        scores = residual_variances(view, batches, moments, np.sqrt(batches.sizes), depths=depths)
    else:
        require_loess()
        scores = standardised_variances(view, batches, moments)
    return VariableGenes(
        scores.mean(axis=0), prepared.varying, partial(_by_ranks, flavor, scores), counts=True
    )


def _by_votes(dispersions: Dispersions, genes: Positions, k: int) -> Positions:
    return dispersions.take(genes).order(k)


def _by_ranks(flavor: str, scores: Floats, genes: Positions, k: int) -> Positions:
    return BatchRanks.of(scores[:, genes], k).order(rank_first=flavor == "seurat_v3")


def _batches(prepared: Prepared) -> Groups:
    batches = prepared.design.batches
    groups = prepared.groups.pooled() if batches is None else batches.groups
    require_two_samples(groups, None if batches is None else batches.classes)
    return groups


_method = partial(Method, labelled=False, for_counts=True)
register(_method("seurat", partial(_by_dispersion, "seurat")))
register(_method("cell_ranger", partial(_by_dispersion, "cell_ranger")))
register(_method("seurat_v3", partial(_by_counts, "seurat_v3")))
register(_method("seurat_v3_paper", partial(_by_counts, "seurat_v3_paper")))
register(
    _method(
        "pearson_residuals", partial(_by_counts, "pearson_residuals"), effort=lambda source, request: EFFORT
    )
)
