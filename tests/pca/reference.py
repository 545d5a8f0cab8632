"""Park and Kim's method by its definition: full singular value decompositions, and every k."""

import numpy as np
from scipy.linalg import svd, svdvals


def importance(X, n_components=None, allowed=True):
    X = np.asarray(X, dtype=np.float64)
    kept = (np.ptp(X, axis=0) > 0) & allowed
    Z = X[:, kept] - X[0, kept]
    _, s, v = svd((Z - Z.mean(axis=0)) / Z.std(axis=0), full_matrices=False)
    s, v = s[:n_components], v[:n_components]
    values = np.zeros(X.shape[1])
    values[kept] = s / s.sum() @ np.maximum(np.abs(v) - kept.sum() ** -0.5, 0)
    return values


def variation(X, order):
    """V(k) for k from 1."""
    centred = X[:, order] - X[:, order].mean(axis=0, dtype=np.float64)
    return np.array([svdvals(centred[:, :k]).sum() for k in range(1, len(order) + 1)])


def objective(X, order, omega):
    V = variation(X, order)
    return omega * V / V[-1] + (1 - omega) * (1 - np.arange(1, len(V) + 1) / len(V))


def log_normalized(X):
    totals = X.sum(axis=1, keepdims=True, dtype=np.float64)
    return np.log1p(X * (np.median(totals[totals > 0]) / np.maximum(totals, 1)))


def cells(n=900, p=700, seed=0):
    """Sparse counts in six clusters."""
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(-3, 1, p) * np.exp(2.5 * (rng.random((6, p)) < 0.1))
    return rng.poisson(rates[rng.integers(0, 6, n)]).astype(np.float32)


def assert_close(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * expected.max() + 1e-14)
