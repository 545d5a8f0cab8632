"""The rank kernels against SciPy."""

import numpy as np
import pytest
from scipy import sparse, stats

from gpusel.engine.backends import Backend, Resources
from gpusel.engine.view import open_view
from gpusel.inputs.matrix import as_data
from gpusel.statistics.ranks import RankJob
from gpusel_kernels.arrays import to_host
from gpusel_kernels.blocks import Sparse, densify
from gpusel_kernels.groups import Groups


def awkward_genes(n, dtype, seed=0):
    """Genes with every pattern of ties, zeros, signs and scales that the sorts tell apart."""
    rng = np.random.default_rng(seed)
    counts, normal, some = rng.poisson(2, n), rng.normal(size=n), rng.random(n) < 0.4
    step = np.finfo(dtype).eps
    genes = [
        counts,
        counts - 2,
        -counts,
        normal,
        normal * some,
        np.zeros(n),
        np.full(n, 3),
        np.where(some, -0.0, 0.0),
        np.arange(n) == 7,
        np.log1p(counts * (1e4 / rng.integers(900, 1000, n))),
        (1 + step * rng.integers(0, 5, n)) * rng.choice([-2, 1, 3], n),
        np.where(np.arange(n) == 3, 1e30, 1 + step * rng.integers(0, 3000, n)),
        normal * 10.0 ** rng.integers(-30, 30, n),
        (counts - 1) * (5e-324 if dtype == np.float64 else 1e-37),
    ]
    return np.stack(genes, axis=1).astype(dtype)


def ranked(X, groups, backend, reference=None, **resources):
    view = open_view(as_data(X).matrix, Resources(backend, **resources))
    job = RankJob.on(view, groups, reference)
    return [to_host(part) for part in job.centred(view.reduce(job))]


def tie_terms(X):
    return [sum(t**3 - t for t in np.unique(gene, return_counts=True)[1].tolist()) for gene in X.T]


def with_stored_zeros(X):
    stored = sparse.csr_array(np.where(np.arange(len(X))[:, None] % 3 == 0, 1, X).astype(X.dtype))
    stored.data[:] = X[stored.nonzero()]
    return stored


CONTAINERS = [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array, with_stored_zeros]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [30, 700])
@pytest.mark.parametrize("contain", CONTAINERS)
def test_ranks_among_all_and_against_a_reference(backend, dtype, n, contain):
    X = awkward_genes(n, dtype)
    codes = np.random.default_rng(1).permutation(np.arange(n) % 6 - 1).astype(np.int32)
    groups, kept = Groups(codes, 5), codes >= 0
    ranks, ties = ranked(contain(X), groups, backend)
    midranks = stats.rankdata(X[kept], axis=0).astype(float) - (kept.sum() + 1) / 2
    assert np.array_equal(ranks, [midranks[codes[kept] == code].sum(axis=0) for code in range(5)])
    assert np.array_equal(ties, tie_terms(X[kept]))
    for reference in 0, 3:
        ranks, ties = ranked(contain(X), groups, backend, reference)
        assert not ranks[reference].any() and not ties[reference].any()
        for code in {*range(5)} - {reference}:
            own, control = X[codes == code].astype(float), X[codes == reference].astype(float)
            u = stats.mannwhitneyu(own, control, method="asymptotic").statistic
            assert np.array_equal(ranks[code], u - len(own) * len(control) / 2)
            assert np.array_equal(ties[code], tie_terms(np.concatenate([own, control])))


def test_tens_of_thousands_of_groups_against_a_reference(backend):
    """With one sample in a group, U counts the controls below it. The codes need all 16 bits of a key."""
    rng, n_groups, reference = np.random.default_rng(2), 40_000, 39_999
    codes = rng.permutation(np.minimum(np.arange(n_groups + 20), reference)).astype(np.int32)
    X = (rng.poisson(1, (len(codes), 2)) - [0, 1]).astype(np.float32)
    ranks, ties = ranked(sparse.csr_array(X), Groups(codes, n_groups), backend, reference)
    control, single = X[codes == reference], X[np.argsort(codes)[:reference], None]
    equal = (single == control).sum(axis=1)
    assert np.array_equal(ranks[:-1], np.sign(single - control).sum(axis=1) / 2)
    assert np.array_equal(ties[:-1], tie_terms(control) + 3 * equal * (equal + 1))


def test_an_empty_matrix_and_an_empty_class_against_a_reference(backend):
    groups = Groups(np.array([0, 0, 2, 2, 2], dtype=np.int32), 3)
    ranks, ties = ranked(sparse.csr_array((5, 2), dtype=np.float32), groups, backend, 0)
    assert not ranks.any()
    assert ties[:, 0].tolist() == [0, 2**3 - 2, 5**3 - 5]


@pytest.mark.parametrize("reference", [None, 1])
def test_tiles_and_threads_do_not_change_the_ranks(backend, reference):
    X = sparse.csr_array(np.random.default_rng(3).poisson(0.5, (600, 300)))
    groups = Groups(np.arange(600, dtype=np.int32) % 4, 4)
    whole = ranked(X, groups, "numpy", reference, n_threads=1)
    for found, expected in zip(
        ranked(X, groups, backend, reference, n_threads=3, memory_limit="1MB"), whole, strict=True
    ):
        assert np.array_equal(found, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 64, 65, 300, 20_000])
def test_the_radix_sort_is_stable(dtype, n):
    for values in awkward_genes(n, dtype).T:
        assert np.array_equal(Backend("cpu", 1).kernels.argsort(values), np.argsort(values, kind="stable"))


@pytest.mark.parametrize("span", [(0, 3000), (700, 2900), (2999, 3000)])
def test_the_transposition_of_unlike_lines(span):
    """The search for a line's first value starts from a guess, which these lines mislead."""
    rng = np.random.default_rng(4)
    chance = np.where(np.arange(3000) < rng.integers(3000, size=(200, 1)), *rng.random((2, 200, 1)) ** 2)
    X = (rng.random((200, 3000)) < chance) * rng.integers(1, 99, (200, 3000), dtype=np.int16)
    X[::17] = 0
    rows = sparse.csr_array(X)
    block = Sparse(rows.data, rows.indices, rows.indptr, X.shape, False)
    columns = Backend("cpu", 2).kernels.cut(block, *span, 2)
    assert columns.by_gene and Backend("cpu", 1).kernels.check_indices(columns, 1) == (True, True)
    assert np.array_equal(densify(columns), X[:, slice(*span)])
