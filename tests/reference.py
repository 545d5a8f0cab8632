"""The definitions of docs/methods.md, one gene and one class at a time, sharing no code with gpusel."""

import warnings

import numpy as np
from scipy import stats
from scipy.special import xlogy

REGION = ["region", "balanced_region"]
SIMILARITY = [
    "pearson",
    "spearman",
    "euclidean",
    "cosine",
    "information_gain",
    "mutual_information",
    "signal_to_noise",
]
NINE = REGION + SIMILARITY


def regions(x, d):
    lo, hi = x.min(), x.max()
    return sum((x >= lo + (i * (hi - lo)) / d).astype(int) for i in range(1, d))


def divide(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)


def region_score(method, x, markers, d):
    m = len(markers)
    f = np.array([np.bincount(regions(x, d)[t], minlength=d) for t in markers], dtype=float)
    R = f / f.sum(axis=1, keepdims=True)
    if method == "balanced_region":
        return (R * np.maximum(0, m * divide(R, R.sum(axis=0)) - 1)).sum(axis=1) / (m - 1)
    D = divide(f, f.sum(axis=0))
    return (np.where(1 / m > D, 1 - m * D, (m * D - 1) / (m - 1)) * R).sum(axis=1)


def similarity(method, x, t):
    constant = x.min() == x.max()
    u = np.zeros(len(x)) if constant else (x - x.min()) / (x.max() - x.min())
    if method == "euclidean":
        return -np.linalg.norm(u - t)
    if constant:
        return 0.0
    n, q, high = len(x), t.mean(), regions(x, 2) == 1
    H, A, B = high.sum(), (high & t).sum(), (~high & t).sum()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            "pearson": lambda: np.corrcoef(u, t)[0, 1],
            "spearman": lambda: np.corrcoef(stats.rankdata(x), t)[0, 1],
            "cosine": lambda: u @ t / np.linalg.norm(u) / np.sqrt(t.sum()),
            "information_gain": lambda: (xlogy(A, divide(A, H * q)) + xlogy(B, divide(B, (n - H) * q))) / n,
            "mutual_information": lambda: np.log((A + q) / ((H + 1) * q)),
            "signal_to_noise": lambda: (u[t].mean() - u[~t].mean()) / max(u[t].std() + u[~t].std(), 1e-3),
        }[method]()


def scores(X, y, method, d=5):
    """One (classes, genes) array for each ranked list."""
    X, y = np.asarray(X, dtype=float), np.asarray(y)
    markers = [y == c for c in np.unique(y)]
    if method in REGION:
        return [np.array([region_score(method, x, markers, d) * (np.ptp(x) > 0) for x in X.T]).T]
    return [
        np.array([[similarity(method, x, t ^ flip) for x in X.T] for t in markers]) for flip in (False, True)
    ]


def picks(X, y, lists, k, direction="both", allowed=None):
    X, y = np.asarray(X, dtype=float), np.asarray(y)
    span = np.ptp(X, axis=0)
    gaps = np.array([(X - X[0])[y == c].mean(axis=0) - (X - X[0])[y != c].mean(axis=0) for c in np.unique(y)])
    gaps[np.abs(gaps) < 1e-12 * span] = 0
    toward = {"both": 0, "up": 1, "down": -1}[direction]
    queues = []
    for table in {"both": lists, "up": lists[:1], "down": lists[-1:]}[direction]:
        for row, gap in zip(np.where(np.abs(table) < 1e-12, 0, table).astype(np.float32), gaps, strict=True):
            keys = [
                (span[j] == 0, toward * gap[j] <= 0, -row[j], -np.float32(abs(gap[j])), j)
                for j in range(len(gap))
            ]
            queues.append([key[-1] for key in sorted(keys) if allowed is None or allowed[key[-1]]])
    taken = []
    for turn in range(k):
        taken.append(next(j for j in queues[turn % len(queues)] if j not in taken))
    return taken


def log_normalized(X, target=None):
    X = np.asarray(X, dtype=float)
    totals = np.nansum(X, axis=1, keepdims=True)
    return np.log1p(X * divide(target or np.median(totals[totals > 0]), totals))


def assert_scores(result, X, y, d=5):
    """Every list in a `Scores` is within the documented tolerance of the definitions."""
    for method in result:
        expected = scores(X, y, method, d)
        found = [result[method]] + ([result.negative(method)] if len(expected) > 1 else [])
        for ours, theirs in zip(found, expected, strict=True):
            if method == "euclidean":
                np.testing.assert_allclose(ours**2, theirs**2, rtol=0, atol=1e-9 * len(y), err_msg=method)
            else:
                rtol = 1e-4 if method == "signal_to_noise" else 1e-9
                np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-7, err_msg=method)


def assert_same(a, b):
    """Two `Scores` agree, and pick the same genes."""
    assert list(a) == list(b)
    for method in a:
        np.testing.assert_allclose(a[method], b[method], rtol=1e-6, atol=1e-6, err_msg=method)
        np.testing.assert_array_equal(a.select(method).indices, b.select(method).indices, err_msg=method)
