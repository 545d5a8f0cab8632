"""One matrix in each container that users bring, and small data to put there."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse


def _polars(X):
    return pytest.importorskip("polars").from_numpy(X, orient="row")


def _on_device(form):
    def convert(X):
        import cupy
        import cupyx.scipy.sparse

        if form in "CF":
            return cupy.asarray(X, order=form)
        return getattr(cupyx.scipy.sparse, f"{form}_matrix")(getattr(sparse, f"{form}_matrix")(X))

    return convert


def _tensor(X):
    from tests.emulator import ForeignTensor

    return ForeignTensor(X)


HOST = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "pandas": pd.DataFrame,
    "pandas in pieces": lambda X: pd.concat([pd.Series(column) for column in X.T], axis=1),
    "polars": _polars,
}
DEVICE = {f"cupy {form}": _on_device(form) for form in ("C", "F", "csr", "csc", "coo")} | {"dlpack": _tensor}
LAYOUTS = {name: HOST[name] for name in ("C", "F", "csr", "csc")}


def each(containers):
    return pytest.mark.parametrize("container", containers.values(), ids=containers)


def awkward(n=61, p=37, m=4, seed=0, dtype=np.float32):
    """Shuffled classes of unequal size, with ties, zeros, negatives, a far-off gene and constant ones."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.r_[np.arange(m), rng.integers(0, m, n - m) * rng.integers(0, 2, n - m)])
    X = rng.normal(size=(n, p)) + (y[:, None] == np.arange(p) % (2 * m))
    X[:, ::3] = np.round(X[:, ::3] * 2)
    X[:, 1::2] *= rng.random((n, p // 2)) < 0.4
    X[:, 5::6] = np.abs(X[:, 5::6])
    X[:, 2], X[:, 4], X[:, 6], X[:, 8] = 0, 3.3, X[:, 6] + 1e4, X[:, 8] - 50
    return X.astype(dtype), y


def counts(n=80, p=40, m=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % m)
    rates = rng.gamma(0.6, 1, (m, p))[y] * rng.uniform(0.5, 3, (n, 1))
    return rng.poisson(rates).astype(np.float32), y
