"""Each pair's effects from SciPy and plain NumPy, one pair and one batch at a time."""

import numpy as np
from scipy.stats import mannwhitneyu

EFFECTS = ("auc", "cohens_d", "delta_mean", "delta_detected")
SUMMARIES = {"min": np.nanmin, "mean": np.nanmean, "median": np.nanmedian, "max": np.nanmax}


def in_one_batch(a, b):
    """Cohen's d is NaN for two single samples, and infinite where the classes differ and neither varies."""
    variances = [np.where(np.ptp(x, axis=0) > 0, x.var(axis=0, ddof=1), 0) for x in (a, b) if len(x) > 1]
    gap = a.mean(axis=0) - b.mean(axis=0)
    gap[np.ptp(np.vstack([a, b]), axis=0) == 0] = 0
    with np.errstate(all="ignore"):
        d = np.where(gap == 0, 0, gap / np.sqrt(np.mean(variances, axis=0))) if variances else gap * np.nan
        u = mannwhitneyu(a, b, method="asymptotic").statistic
    return np.stack([u / (len(a) * len(b)), d, gap, (a != 0).mean(axis=0) - (b != 0).mean(axis=0)])


def between(X, y, a, b, batch=None):
    """The four effects, of shape (4, genes). They are NaN if the classes share no batch."""
    X, batch = np.asarray(X, float), np.zeros(len(y)) if batch is None else batch
    sides = [(X[(y == a) & (batch == one)], X[(y == b) & (batch == one)]) for one in np.unique(batch)]
    sides = [(first, second) for first, second in sides if len(first) and len(second)]
    if not sides:
        return np.full((4, X.shape[1]), np.nan)
    effects = np.stack([in_one_batch(*pair) for pair in sides])
    weights = np.array([len(first) * len(second) / (len(first) + len(second)) for first, second in sides])

    def mean(values, counted):
        with np.errstate(invalid="ignore"):
            return np.tensordot(weights, np.where(counted, values, 0), 1) / np.tensordot(weights, counted, 1)

    finite = np.isfinite(effects)
    return np.where(
        finite.any(axis=0), mean(effects, finite), 1000 * mean(np.sign(effects), np.isinf(effects))
    )


def assert_matches(pairs, X, y, batch=None):
    for a in pairs.classes:
        others = np.stack([between(X, y, a, b, batch) for b in pairs.classes if b != a], axis=1)
        table = pairs.to_frame(a)
        for effect, values in zip(EFFECTS, others, strict=True):
            for name, summary in SUMMARIES.items():
                expected = np.nan if np.isnan(values).all() else summary(values, axis=0)
                np.testing.assert_allclose(table[f"{effect}_{name}"], expected, 1e-6, 1e-9, err_msg=effect)
