"""Scoring prepared data without labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpusel.checks import number, whole_number
from gpusel.engine.backends import Backend
from gpusel.engine.blas import linear_algebra
from gpusel.engine.sources.base import Source
from gpusel.engine.sources.memory import DenseSource
from gpusel.engine.view import Matrix, View
from gpusel.errors import InputError, Name, Part, X
from gpusel.methods.markers.picking import rounded
from gpusel.methods.pca.algebra import effort, eigenpairs, require_gram
from gpusel.methods.pca.importance import Importance, gene_factor, importance
from gpusel.methods.pca.scaled import ScaledGenes, Standardised
from gpusel.methods.pca.search import SPARE_GRAMS, Optimum, best_size
from gpusel.methods.registry import Method, Picks, Ranking, register
from gpusel.methods.request import Pool, Request
from gpusel.statistics.prepared import Prepared
from gpusel_kernels.arrays import Array, on_device

_SEARCH_DECOMPOSITIONS = 5
"""Roughly how much longer choosing k takes than the importances alone."""
DEFAULT_OMEGA = 0.5

# Data with more than this share of zeros is taken for single cells, and gets defaults of its own.
_CELL_ZEROS = 0.75
# Deeply sequenced cells, and cells with only their commoner genes, have fewer zeros. Their number gives them away.
_MANY_CELLS, _MANY_CELL_ZEROS = 1000, 1 / 3
_CELL_COMPONENTS = 50
_CELL_GENES = 2000
_CELL_PERCENT = 1


def _check_components(n_components: Any) -> None:
    if not isinstance(n_components, str):
        whole_number("n_components", n_components, 1)
    elif n_components != "all":
        raise InputError(Name("n_components"), f' must be a whole number or "all", not {n_components!r}.')


def _effort(source: Source, request: Request) -> float:
    return effort(source, _SEARCH_DECOMPOSITIONS if request.picking and request.k is None else 1)


class Loadings(Ranking):
    """Keeps a view of X, which choosing k reads again. A pickle or a deep copy therefore holds X."""

    def __init__(self, prepared: Prepared, request: Request) -> None:
        view, (n_samples, n_genes) = prepared.view, prepared.shape
        if n_samples < 3:
            raise InputError("pca_loading needs at least 3 samples (rows), and ", X, f" has {n_samples}.")
        self._backend, self._require_unchanged = view.backend, prepared.require_unchanged
        min_samples, n_components = request.min_samples, request.options.get("n_components")
        with linear_algebra(view.backend):
            self._standardised, detections = Standardised.of(prepared), prepared.detections()
            zeros = _MANY_CELL_ZEROS if n_samples >= _MANY_CELLS else _CELL_ZEROS
            self._cells = detections.sum(dtype=np.int64) < (1 - zeros) * n_samples * n_genes
            if min_samples is None:
                min_samples = -(-n_samples * _CELL_PERCENT // 100) if self._cells else 0
            if n_components is None:
                n_components = _CELL_COMPONENTS if self._cells else "all"
            pool = request.pool(prepared)
            self._pool = replace(pool, allowed=pool.allowed & (detections >= min_samples))
            self._kept = np.flatnonzero(self._pool.allowed & (self._standardised.lengths > 0))
            if request.picking:  # A size that cannot be had is refused before the long work starts.
                self._size(request)
            count = None if n_components == "all" else min(int(n_components), n_samples - 1, len(self._kept))
            found = Importance(np.empty(0), "exact")
            if len(self._kept):
                work = partial(importance, self._standardised.columns, self._kept, count)
                found = prepared.held(("importance", count, self._kept.tobytes()), work)
        self._factor, self.values = found.factor, np.zeros(n_genes)
        self.values[self._kept] = found.values
        self.settings = {
            "n_components": "all" if count is None else count,
            "min_samples": min_samples,
            "solver": found.solver,
            "eigendecompositions": int(len(self._kept) > 0),
        }

    def pick(self, request: Request, pool: Pool) -> Picks:
        order, objective = np.argsort(-rounded(self.values[self._kept]), kind="stable"), None
        with linear_algebra(self._backend):
            k, omega = self._size(request)
            settings: dict[str, Any] = {"omega": omega}
            if omega is not None:
                self._require_unchanged()
                k, objective = self._search(order, omega)
                settings["eigendecompositions"] = self.settings["eigendecompositions"] + len(objective[0])
        ranked = np.append(
            self._kept[order], np.flatnonzero(self._pool.allowed & (self._standardised.lengths == 0))
        )
        picked = np.append(pool.forced, ranked[~np.isin(ranked, pool.forced)])[: max(k, len(pool.forced))]
        fields = {"importances": self.values.copy(), "objective": objective}
        return Picks(picked, self.values[picked], settings=settings, fields=fields)

    def _size(self, request: Request) -> tuple[int, float | None]:
        """The number of genes, and the omega that is to choose another in its place, if any."""
        omega = request.options.get("omega")
        k = self._pool.count(request.k, min(_CELL_GENES, len(self._kept)))
        if omega is not None and request.k is not None:
            raise InputError("Pass either ", Name("k"), " or ", Name("omega"), ", not both: omega chooses k.")
        if request.k is None and not len(self._kept):
            raise ValueError("Every gene that may be picked is constant, so there is nothing to choose by.")
        if request.k is not None or (self._cells and omega is None):
            return k, None
        shape = self._standardised.columns.shape[0], len(self._kept)
        advice: list[Part] = ["Pass ", Name("k"), " in place of ", Name("omega")]
        advice += [", with a small ", Name("n_components"), " such as 50."]
        require_gram(self._backend, shape, "Choosing k for", advice, SPARE_GRAMS)
        return k, DEFAULT_OMEGA if omega is None else float(omega)

    def _search(self, order: Array, omega: float) -> Optimum:
        columns, lengths = self._standardised.columns.take(self._kept), self._standardised.lengths[self._kept]
        lengths = lengths / lengths.max()
        if columns.wide:
            return best_size(columns.times(lengths), order, omega)
        # A tall matrix has a square one with the same V(k), so the search need not read X.
        factor = gene_factor(*eigenpairs(columns.gram())) if self._factor is None else self._factor
        backend = self._backend if on_device(factor) else Backend("numpy", self._backend.threads)
        square = View(Matrix(DenseSource(factor)), backend)
        return best_size(ScaledGenes.uncentred(square, lengths), order, omega)


_OPTIONS: dict[str, Callable[[Any], object]] = {
    "omega": partial(number, "omega", least=0, most=1),
    "n_components": _check_components,
}
register(
    Method(
        "pca_loading",
        Loadings,
        labelled=False,
        options=_OPTIONS,
        adjusts=(),
        effort=_effort,
        suits=lambda design: 1,
    )
)
