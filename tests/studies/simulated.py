"""Simulated RNA-seq studies whose true genes are known."""

import numpy as np

N_TRUE = 100


def study(seed, size, n_genes=8000, log2_effect=1.0, batch=None, n_batch_genes=400):
    """Negative binomial counts for two classes of `size` samples, and their labels.

    The first `N_TRUE` genes differ between the classes. With `batch`, the next ones differ between batches.
    """
    rng = np.random.default_rng(seed)
    y = np.arange(2 * size) // size
    logs = np.tile(rng.normal(4, 1.8, n_genes), (2 * size, 1))
    dispersion = (0.05 + 2 / np.exp(logs[0])) * rng.lognormal(0, 0.5, n_genes)
    logs[:, :N_TRUE] += np.outer(y, rng.choice([-1, 1], N_TRUE)) * log2_effect * np.log(2)
    if batch is not None:
        logs[:, N_TRUE : N_TRUE + n_batch_genes] += np.outer(batch, rng.normal(0, 1.2, n_batch_genes))
    means = np.exp(logs) * rng.lognormal(0, 0.3, (2 * size, 1))
    return rng.poisson(means * rng.gamma(1 / dispersion, dispersion, means.shape)), y


def true_share(picked):
    return np.mean(picked.indices < N_TRUE)
