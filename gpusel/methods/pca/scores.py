"""Scoring prepared data without labels."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.engine.backends import Backend
from gpusel.engine.sources.memory import DenseSource
from gpusel.engine.view import Matrix, View
from gpusel.methods.markers.picking import rounded
from gpusel.methods.pca.algebra import eigenpairs, require_gram, resources
from gpusel.methods.pca.columns import Columns, Moments
from gpusel.methods.pca.importance import Importance, gene_factor, importance
from gpusel.methods.pca.search import SPARE_GRAMS, Optimum, best_size
from gpusel.results import Scores, Selection, gene_count
from gpusel.statistics.preparing import Prepared
from gpusel_kernels.arrays import Array, on_device

METHOD = "pca_loading"
DEFAULT_OMEGA = 0.5

# Data with more than this share of zeros is taken for single cells, and gets defaults of its own.
_CELL_ZEROS = 0.75
_CELL_COMPONENTS = 50
_CELL_GENES = 2000
_CELL_PERCENT = 1


@dataclass(frozen=True)
class Size:
    """How many genes the caller wants: `k`, the best number for `omega`, or with neither the default."""

    k: int | None = None
    omega: float | None = None

    def __post_init__(self) -> None:
        if self.omega is None:
            return
        if isinstance(self.omega, bool) or not isinstance(self.omega, Real):
            raise TypeError(f"omega must be a number from 0 to 1, not {self.omega!r}.")
        if not 0 <= self.omega <= 1:
            raise ValueError(f"omega must be from 0 to 1, not {self.omega}.")
        if self.k is not None:
            raise ValueError("Pass either k or omega, not both: omega chooses k.")


def check_components(n_components: int | str | None) -> None:
    if isinstance(n_components, str):
        if n_components != "all":
            raise ValueError(f'n_components must be a whole number or "all", not {n_components!r}.')
    elif n_components is not None:
        whole_number("n_components", n_components, 1)


def check_direction(direction: str) -> None:
    if direction != "both":
        raise ValueError(f"direction={direction!r} compares classes, so it needs labels; {METHOD} has none.")


class LoadingScores(Scores):
    """Keeps a view of X, which choosing k reads again. A pickle or a deep copy therefore holds X."""

    def __init__(
        self,
        prepared: Prepared,
        mask: Array,
        min_samples: int | None,
        n_components: int | str | None,
        size: Size | None = None,
    ) -> None:
        """`size`, if a selection is to follow, is checked before the long work starts."""
        view, (n_samples, n_genes) = prepared.view, prepared.view.shape
        self._backend = view.backend
        with resources(view.backend):
            self._moments = Moments.of(prepared)
            self._cells = self._moments.nonzero.sum(dtype=np.int64) < (1 - _CELL_ZEROS) * n_samples * n_genes
            if min_samples is None:
                min_samples = -(-n_samples * _CELL_PERCENT // 100) if self._cells else 0
            if n_components is None:
                n_components = _CELL_COMPONENTS if self._cells else "all"
            self._allowed = mask & ~prepared.dropped & (self._moments.nonzero >= min_samples)
            self._kept = np.flatnonzero(self._allowed & (self._moments.lengths > 0))
            if size is not None:
                self._resolved(size)
            count = None if n_components == "all" else min(int(n_components), n_samples - 1, len(self._kept))
            found = Importance(np.empty(0), "exact")
            if len(self._kept):
                found = importance(self._moments.columns, self._kept, count)
        self._factor, values = found.factor, np.zeros(n_genes)
        values[self._kept] = found.values
        settings = {
            "n_components": "all" if count is None else count,
            "min_samples": min_samples,
            "solver": found.solver,
            "eigendecompositions": int(len(self._kept) > 0),
            **prepared.settings(),
        }
        super().__init__({METHOD: values}, view.matrix, self._allowed, view.backend.name, settings)

    def select(
        self,
        method: str | None = None,
        k: int | None = None,
        direction: str = "both",
        *,
        omega: float | None = None,
    ) -> Selection:
        """Pick genes as `gpusel.select` does. Choosing k by `omega` reads X again, so X must be unchanged."""
        one_of("method among these scores", method or METHOD, [METHOD])
        check_direction(direction)
        values, objective = self._values[METHOD], None
        order = np.argsort(-rounded(values[self._kept]), kind="stable")
        with resources(self._backend):
            size = self._resolved(Size(k, omega))
            settings: dict[str, Any] = {"omega": size.omega}
            k = size.k
            if size.omega is not None:
                k, objective = self._search(order, size.omega)
                settings["eigendecompositions"] = self.settings["eigendecompositions"] + len(objective[0])
        constant = np.flatnonzero(self._allowed & (self._moments.lengths == 0))
        picked = np.append(self._kept[order], constant)[:k]
        more = {"importances": values.copy(), "objective": objective}
        return self._selection(METHOD, picked, values[picked], settings, **more)

    def _resolved(self, size: Size) -> Size:
        """With the default filled in, and refused if it cannot be had."""
        k = gene_count(size.k, min(_CELL_GENES, len(self._kept)), self._allowed)
        if size.k is None and not len(self._kept):
            raise ValueError("Every gene that may be picked is constant, so there is nothing to choose by.")
        if size.k is not None or (self._cells and size.omega is None):
            return Size(k)
        shape = self._moments.columns.shape[0], len(self._kept)
        advice = "Pass k in place of omega, with a small n_components such as 50."
        require_gram(self._backend, shape, "Choosing k for", advice, SPARE_GRAMS)
        return Size(omega=DEFAULT_OMEGA if size.omega is None else float(size.omega))

    def _search(self, order: Array, omega: float) -> Optimum:
        columns, lengths = self._moments.columns.take(self._kept), self._moments.lengths[self._kept]
        lengths = lengths / lengths.max()
        if columns.wide:
            return best_size(columns.times(lengths), order, omega)
        # A tall matrix has a square one with the same V(k), so the search need not read X.
        factor = gene_factor(*eigenpairs(columns.gram())) if self._factor is None else self._factor
        backend = self._backend if on_device(factor) else Backend("numpy", self._backend.threads)
        return best_size(Columns.uncentred(View(Matrix(DenseSource(factor)), backend), lengths), order, omega)
