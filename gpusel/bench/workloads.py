"""Seeded matrices with shuffled labels, made on the host or on a GPU."""

from typing import Any, NamedTuple

import numpy as np

from gpusel_kernels.arrays import Array, namespace, owners
from gpusel_kernels.threads import available_threads, parallel, spans


class Workload(NamedTuple):
    samples: int
    genes: int
    classes: int
    density: float = 1.0
    """Under 1, the matrix is CSR and holds log-normalised counts."""
    controls: float = 0.0
    """The share of the samples that are controls, with the label 0. If 0, all classes are of one size."""

    def make(self, xp: Any = np, seed: int = 0) -> tuple[Any, Array]:
        """float32 X, and y on the host. About one gene in fifty marks each class."""
        rng = np.random.default_rng(seed)
        y = np.arange(self.samples) % self.classes
        if controls := round(self.controls * self.samples):
            y = np.append(
                np.zeros(controls, y.dtype), 1 + np.arange(self.samples - controls) % (self.classes - 1)
            )
        y = rng.permutation(y)
        marks = rng.random((self.classes, self.genes), dtype=np.float32)
        effects = np.where(marks < 0.02, 100 * marks, np.float32(0))
        make = _dense if self.density == 1 else _sparse
        return make(self, xp, rng, effects, y), y

    def counts(self, X: Any) -> Any:
        """Whole numbers in place of the values that `make` gave: for cells, the counts behind their logarithms."""
        xp = namespace(X if self.density == 1 else X.data)
        if self.density == 1:
            return xp.floor(xp.exp2(X - 3))
        values, lines = xp.expm1(X.data), owners(X.indptr, len(X.data))
        least = xp.full(X.shape[0], np.inf, dtype=values.dtype)  # Every cell has a gene with one count.
        xp.minimum.at(least, lines, values)
        return type(X)((xp.rint(values / least[lines]), X.indices, X.indptr), shape=X.shape)


WORKLOADS = {
    "microarray": Workload(200, 16_063, 14),
    "cohort": Workload(10_000, 20_000, 32),
    "cells": Workload(100_000, 20_000, 30, 0.06),
    "atlas": Workload(1_000_000, 20_000, 30, 0.06),
    "screen": Workload(50_000, 8_000, 500, 0.25, controls=0.05),
}
EVERYDAY = {name: WORKLOADS[name] for name in ("microarray", "cohort", "cells")}
"""The workloads that every method is timed on."""


def _by_rows(workload: Workload, xp: Any, rng: np.random.Generator, make: Any) -> list[Any]:
    parts = spans(workload.samples, (2**21 if xp is np else 2**28) // workload.genes)
    tasks = zip(parts, rng.integers(2**32, size=len(parts)).tolist(), strict=True)
    threads = available_threads() if xp is np else 1
    return parallel(lambda task: make(task[0], xp.random.default_rng(task[1])), tasks, threads)


def _dense(workload: Workload, xp: Any, rng: np.random.Generator, effects: Array, y: Array) -> Array:
    means = xp.asarray(effects + rng.normal(7, 2, workload.genes).astype(np.float32))
    X = xp.empty((workload.samples, workload.genes), dtype=np.float32)

    def fill(rows: slice, random: Any) -> None:
        X[rows] = random.standard_normal(X[rows].shape, dtype=np.float32) + means[xp.asarray(y[rows])]

    _by_rows(workload, xp, rng, fill)
    return X


def _sparse(workload: Workload, xp: Any, rng: np.random.Generator, effects: Array, y: Array) -> Any:
    """Geometric counts, with gene means as skewed as those of real cells."""
    rates = rng.lognormal(0, 1.5, workload.genes)
    for _ in range(50):
        rates *= workload.density / np.mean(rates / (1 + rates))
    rates = rates * np.exp(effects - effects.mean())
    detected = xp.asarray(np.minimum(rates / (1 + rates), 0.999).astype(np.float32))

    def make(rows: slice, random: Any) -> tuple[Array, Array, Array]:
        chance = detected[xp.asarray(y[rows])].ravel()
        draws = random.random(len(chance), dtype=np.float32)
        found = xp.flatnonzero(draws < chance)
        counts = xp.floor(xp.log(draws[found] + 1e-9) / xp.log(chance[found])).clip(1, None)
        indptr = xp.searchsorted(found, xp.arange(rows.stop - rows.start + 1) * workload.genes)
        totals = xp.diff(xp.concatenate([xp.zeros(1), xp.cumsum(counts, dtype=np.float64)])[indptr])
        values = xp.log1p(counts * 1e4 / totals[owners(indptr, len(found))])
        return values.astype(np.float32), (found % workload.genes).astype(np.int32), xp.diff(indptr)

    data, indices, lengths = (
        xp.concatenate(part) for part in zip(*_by_rows(workload, xp, rng, make), strict=True)
    )
    indptr = xp.concatenate([xp.zeros(1, dtype=np.int64), xp.cumsum(lengths)])
    if xp is np:
        from scipy.sparse import csr_matrix
    else:
        from cupyx.scipy.sparse import csr_matrix
    return csr_matrix((data, indices, indptr), shape=(workload.samples, workload.genes))
